/* Walks over the writable folders. No link is followed. */

#include "supervisor.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* A folder below DEEPEST passes the output limit. Handing files over goes deeper, so that the
 * worker can still remove them, but stops before the stack runs out. */
enum { BLOCK = 4096, DEEPEST = 400, DEEPEST_GIVEN = 10000 };
static const uint64_t TOO_MUCH = UINT64_C(1) << 62;

struct walk {
    bool give, unlock;
    uid_t user;
    gid_t group;
    uint64_t bytes;
};

static void count(struct walk *walk, uint64_t bytes) {
    walk->bytes = bytes < TOO_MUCH - walk->bytes ? walk->bytes + bytes : TOO_MUCH;
}

static void visit(struct walk *walk, int parent, const char *name, int depth) {
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0) return;
    /* A sparse file counts in full, as the worker will read it; an empty one costs an inode. */
    uint64_t size = status.st_size, allocated = status.st_blocks * 512;
    count(walk, allocated > size ? allocated : size > BLOCK ? size : BLOCK);
    if (depth > DEEPEST) count(walk, TOO_MUCH);

    /* A folder is always kept readable, or a command could hide its growth in it. */
    bool is_folder = S_ISDIR(status.st_mode);
    mode_t needed = is_folder ? (walk->unlock ? 0700 : 0500) : walk->unlock ? 0400 : 0;
    if (!S_ISLNK(status.st_mode) && (status.st_mode & needed) != needed)
        fchmodat(parent, name, (status.st_mode & 0777) | needed, 0);
    if (walk->give && (status.st_uid != walk->user || status.st_gid != walk->group) &&
        fchownat(parent, name, walk->user, walk->group, AT_SYMLINK_NOFOLLOW) < 0) {
        /* Gone since, or not ours to give: whoever needs the file will say so. */
    }
    if (!is_folder || depth > (walk->give ? DEEPEST_GIVEN : DEEPEST)) return;

    int file = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = file < 0 ? NULL : fdopendir(file);
    if (!folder) return;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, ".."))
            visit(walk, file, entry->d_name, depth + 1);
    closedir(folder);
}

static uint64_t visit_all(struct walk walk) {
    struct statvfs sources;
    if (statvfs("/src", &sources) < 0 || !(sources.f_flag & ST_RDONLY))
        visit(&walk, AT_FDCWD, "/src", 0);
    visit(&walk, AT_FDCWD, "/out", 0);
    visit(&walk, AT_FDCWD, "/tmp", 0);
    return walk.bytes;
}

uint64_t measure_workspace(void) { return visit_all((struct walk){0}); }

void give_workspace(uid_t user, gid_t group, bool unlock) {
    visit_all((struct walk){.give = geteuid() == 0, .unlock = unlock, .user = user, .group = group});
}
