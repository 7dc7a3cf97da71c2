/* Preloaded into nvcc and its steps: appends what they do to the file that CUKILN_TRACE names, and
 * changes nothing that they see. A record is a letter, a path and a NUL:
 *
 *     r  the path was opened or looked for, whether it was there or not
 *     x  the program was run
 *     s  the program was run, and is linked statically, so that this library is not in it
 *     l  the folder was listed
 *     d  the path is relative to another folder than the first, or became the current folder */

#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Not from fcntl.h, whose declarations would clash with the ones below. */
enum { HERE = -100, CLOSE_ON_EXEC = 02000000, APPEND_FLAGS = 01 | 0100 | 02000 | CLOSE_ON_EXEC };

static bool is_static(const char *path) {
    Elf64_Ehdr head = {0};
    Elf64_Phdr part = {0};
    int file = syscall(SYS_openat, HERE, path, CLOSE_ON_EXEC);
    if (file < 0) return false;
    bool is_elf = pread(file, &head, sizeof head, 0) > 0 && !memcmp(head.e_ident, ELFMAG, SELFMAG);
    for (int n = 0; is_elf && n < head.e_phnum && part.p_type != PT_INTERP; n++)
        if (pread(file, &part, sizeof part, head.e_phoff + n * sizeof part) < 0) break;
    close(file);
    return is_elf && part.p_type != PT_INTERP;
}

static void record(char kind, int folder, const char *path) {
    const char *name = getenv("CUKILN_TRACE");
    if (!name || !path || !*path) return;
    int saved = errno;
    if (kind == 'x' && is_static(path)) kind = 's';
    if (folder != HERE && path[0] != '/') kind = 'd';
    /* The toolchain never changes, and only a path through "src" can lead from it to a source. */
    if (kind == 's' || kind == 'd' || strncmp(path, "/opt/toolchain/", 15) || strstr(path, "/src")) {
        /* Opened each time: the program may close any descriptor, or share its memory by vfork. */
        int trace = syscall(SYS_openat, HERE, name, APPEND_FLAGS, 0644);
        struct iovec parts[] = {{&kind, 1}, {(char *)path, strlen(path) + 1}};
        if (writev(trace, parts, 2) != (long)parts[1].iov_len + 1) _exit(125);
        close(trace);
    }
    errno = saved;
}

/* The C library searches the PATH with calls of its own, which no preloaded library sees. */
static void record_search(char kind, int folder, const char *name) {
    const char *next = getenv("PATH");
    if (!next || strchr(name, '/')) return record(kind, folder, name);
    int saved = errno;
    for (char path[PATH_MAX];; next++) {
        int size = strcspn(next, ":");
        snprintf(path, sizeof path, "%.*s%s%s", size, next, size ? "/" : "", name);
        bool is_found = syscall(SYS_faccessat, HERE, path, X_OK) == 0;
        record(is_found ? kind : 'r', folder, path);
        if (is_found || !*(next += size)) break;
    }
    errno = saved;
}

/* On x86-64 every argument of these functions travels in an integer register. */
typedef long (*function)(long, long, long, long, long, long);

#define RECORDED(by, kind, name, folder, path)                                          \
    long traced_##name(long a, long b, long c, long d, long e, long f) __asm__(#name);  \
    long traced_##name(long a, long b, long c, long d, long e, long f) {                \
        static function real;                                                           \
        if (!real) real = (function)dlsym(RTLD_NEXT, #name);                            \
        if (!real) real = (function)dlvsym(RTLD_NEXT, #name, "GLIBC_2.2.5");            \
        if (!real) real = (function)dlvsym(RTLD_NEXT, #name, "GLIBC_2.4");              \
        by(kind, (int)(folder), (const char *)(path));                                  \
        return real(a, b, c, d, e, f);                                                  \
    }
#define TRACED(name, folder, path) RECORDED(record, 'r', name, folder, path)

RECORDED(record, 'x', execv, HERE, a)
RECORDED(record, 'x', execve, HERE, a)
RECORDED(record, 'x', posix_spawn, HERE, b)
RECORDED(record_search, 'x', execvp, HERE, a)
RECORDED(record_search, 'x', posix_spawnp, HERE, b)
RECORDED(record, 'l', opendir, HERE, a)
RECORDED(record, 'l', scandir, HERE, a)
RECORDED(record, 'd', chdir, HERE, a)
TRACED(open, HERE, a)
TRACED(open64, HERE, a)
TRACED(__open_2, HERE, a)
TRACED(__open64_2, HERE, a)
TRACED(openat, a, b)
TRACED(openat64, a, b)
TRACED(fopen, HERE, a)
TRACED(fopen64, HERE, a)
TRACED(freopen, HERE, a)
TRACED(freopen64, HERE, a)
TRACED(readlink, HERE, a)
TRACED(statx, a, b)
TRACED(eaccess, HERE, a)
TRACED(access, HERE, a)
TRACED(faccessat, a, b)
TRACED(stat, HERE, a)
TRACED(stat64, HERE, a)
TRACED(lstat, HERE, a)
TRACED(lstat64, HERE, a)
TRACED(fstatat, a, b)
TRACED(fstatat64, a, b)
TRACED(__xstat, HERE, b)
TRACED(__xstat64, HERE, b)
TRACED(__lxstat, HERE, b)
TRACED(__lxstat64, HERE, b)
TRACED(__fxstatat, b, c)
TRACED(__fxstatat64, b, c)
