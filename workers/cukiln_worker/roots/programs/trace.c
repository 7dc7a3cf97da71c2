/* Preloaded into nvcc and its steps: appends what they do to the file that CUKILN_TRACE names, and
 * changes nothing that they see. A record is a letter, an absolute path or a name, and a NUL:
 *
 *     r  the path was opened or looked for, whether it was there or not
 *     a  the file was opened for appending
 *     m  the path may have been made, moved or removed
 *     l  the folder was listed
 *     x  the program was run
 *     s  the program was run, and this library is not in it: it is static, or lacks our variables
 *     v  the variable was asked for, whether it was set or not
 *     c  a socket was to be connected; this record holds no more */

#undef _FORTIFY_SOURCE
#include <ctype.h>
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Not from fcntl.h, whose declarations would clash with the ones below. */
enum { HERE = -100, CLOSE_ON_EXEC = 02000000, APPEND = 02000, WRITE = 01, CREATE = 0100 };

static char *value_in(char *const *variables, const char *name) {
    size_t size = strlen(name);
    for (; variables && *variables; variables++)
        if (!strncmp(*variables, name, size) && (*variables)[size] == '=')
            return *variables + size + 1;
    return NULL;
}

static void append(char kind, const char *folder, const char *text, size_t size) {
    /* Kept, since the program may clear its environment. */
    static char name[256];
    const char *given = *name ? NULL : value_in(environ, "CUKILN_TRACE");
    if (given) strncpy(name, given, sizeof name - 1);
    if (!*name) return;
    int saved = errno;
    /* Opened each time: the program may close any descriptor, or share its memory by vfork. */
    int trace = syscall(SYS_openat, HERE, name, WRITE | CREATE | APPEND | CLOSE_ON_EXEC, 0644);
    struct iovec parts[] = {
        {&kind, 1}, {(char *)folder, strlen(folder)}, {(char *)text, size}, {"", 1}};
    if (writev(trace, parts, 4) != (long)(parts[1].iov_len + size + 2)) _exit(125);
    close(trace);
    errno = saved;
}

static void record(char kind, int folder, const char *path) {
    if (!path || !*path) return;
    /* The toolchain never changes, and only a path through "src" can lead from it to a source. */
    if (kind != 's' && !strncmp(path, "/opt/toolchain/", 15) && !strstr(path, "/src")) return;
    /* Bazel reaches the current folder by this name. */
    if (!strncmp(path, "/proc/self/cwd", 14) && (path[14] == '/' || !path[14]))
        folder = HERE, path += path[14] ? 15 : 14;
    char start[PATH_MAX + 1] = "", link[32];
    if (*path != '/') {
        int saved = errno;
        snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
        long size = folder == HERE ? syscall(SYS_getcwd, start, PATH_MAX) - 1
                                   : syscall(SYS_readlinkat, HERE, link, start, PATH_MAX - 1);
        if (size > 0) strcpy(start + size, "/");
        errno = saved;
    }
    append(kind, start, path, strlen(path));
}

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

static void record_run(const char *path, char *const *variables) {
    int saved = errno;
    const char *preloads = value_in(variables, "LD_PRELOAD");
    bool is_traced = preloads && strstr(preloads, TRACER) && value_in(variables, "CUKILN_TRACE");
    record(is_traced && !is_static(path) ? 'x' : 's', HERE, path);
    errno = saved;
}

/* Writes the path of `name` in a list's first folder, and returns the rest of the list, if any. */
static const char *in_first_folder(const char *folders, const char *name, char path[PATH_MAX]) {
    int size = strcspn(folders, ":");
    snprintf(path, PATH_MAX, "%.*s%s%s", size, folders, size ? "/" : "", name);
    return folders[size] ? folders + size + 1 : NULL;
}

/* The C library searches the PATH with calls of its own, which no preloaded library sees. */
static void record_search(const char *name, char *const *variables) {
    const char *folders = value_in(environ, "PATH");
    if (!folders || strchr(name, '/')) return record_run(name, variables);
    int saved = errno;
    for (char path[PATH_MAX]; folders;) {
        folders = in_first_folder(folders, name, path);
        if (syscall(SYS_faccessat, HERE, path, X_OK) == 0) record_run(path, variables), folders = 0;
        else record('r', HERE, path);
    }
    errno = saved;
}

/* So does the loader, for each library. */
static int record_library(struct dl_phdr_info *library, size_t size, void *list) {
    const char *name = strrchr(library->dlpi_name, '/'), *folders = list;
    for (char path[PATH_MAX]; size && name && folders;) {
        bool is_empty = !*folders || *folders == ':'; /* nvcc ends the list so */
        folders = in_first_folder(folders, name + 1, path);
        if (!is_empty && strncmp(path, "/usr/", 5)) record('r', HERE, path);
    }
    return 0;
}

char *getenv(const char *name) {
    append('v', "", name, strlen(name));
    return value_in(environ, name);
}

char *secure_getenv(const char *name) { return getenv(name); }

static void record_variables_in(const char *script) {
    while ((script = strchr(script, '$'))) {
        const char *name = script += 1 + (script[1] == '{');
        while (isalnum((unsigned char)*script) || *script == '_') script++;
        if (script > name) append('v', "", name, script - name);
    }
}

/* A shell takes all variables at once, so those count that its command or its script names. */
static void record_shell(int argc, char **argv) {
    static char script[1 << 16];
    bool has_command = false;
    int at = 1;
    /* Newer C libraries run `sh -c -- COMMAND`. */
    for (; at < argc && *argv[at] == '-'; at++) has_command |= strchr(argv[at], 'c') != NULL;
    if (at < argc && has_command) {
        record_variables_in(argv[at]);
    } else if (at < argc) {
        int file = syscall(SYS_openat, HERE, argv[at], 0);
        if (file >= 0 && pread(file, script, sizeof script - 1, 0) > 0) record_variables_in(script);
        close(file);
    }
}

__attribute__((constructor)) static void start(int argc, char **argv) {
    int saved = errno;
    const char *name = program_invocation_short_name;
    getenv("CUKILN_TRACE"); /* so that `append` has the name before the program can clear it */
    if (!strcmp(name, "sh") || !strcmp(name, "bash")) record_shell(argc, argv);
    dl_iterate_phdr(record_library, value_in(environ, "LD_LIBRARY_PATH"));
    errno = saved;
}

/* On x86-64 every argument of these functions travels in an integer register. */
typedef long (*function)(long, long, long, long, long, long);

#define WRAPPED(name, recording)                                                        \
    long traced_##name(long a, long b, long c, long d, long e, long f) __asm__(#name);  \
    long traced_##name(long a, long b, long c, long d, long e, long f) {                \
        static function real;                                                           \
        if (!real) real = (function)dlsym(RTLD_NEXT, #name);                            \
        if (!real) real = (function)dlvsym(RTLD_NEXT, #name, "GLIBC_2.2.5");            \
        if (!real) real = (function)dlvsym(RTLD_NEXT, #name, "GLIBC_2.4");              \
        recording;                                                                      \
        return real(a, b, c, d, e, f);                                                  \
    }
#define TEXT(argument) ((const char *)(argument))
#define RECORDED(kind, name, folder, path) WRAPPED(name, record(kind, folder, TEXT(path)))
#define TRACED(name, folder, path) RECORDED('r', name, folder, path)
#define OPENS(name, folder, path, flags) \
    RECORDED((flags) & APPEND ? 'a' : (flags) & CREATE ? 'm' : 'r', name, folder, path)
#define STREAMS(name) RECORDED(*TEXT(b) == 'w' ? 'm' : *TEXT(b) == 'a' ? 'a' : 'r', name, HERE, a)
#define MOVES(name, folder, path, new_folder, new_path) \
    WRAPPED(name, record('m', folder, TEXT(path)); record('m', new_folder, TEXT(new_path)))

WRAPPED(execv, record_run(TEXT(a), environ))
WRAPPED(execve, record_run(TEXT(a), (char **)c))
WRAPPED(posix_spawn, record_run(TEXT(b), (char **)f))
WRAPPED(execvp, record_search(TEXT(a), environ))
WRAPPED(execvpe, record_search(TEXT(a), (char **)c))
WRAPPED(posix_spawnp, record_search(TEXT(b), (char **)f))
WRAPPED(connect, append('c', "", "", 0))
RECORDED('l', opendir, HERE, a)
RECORDED('l', scandir, HERE, a)
WRAPPED(fdopendir, record('l', a, "."))
RECORDED('m', mkdir, HERE, a)
RECORDED('m', mkdirat, a, b)
RECORDED('m', rmdir, HERE, a)
RECORDED('m', remove, HERE, a)
RECORDED('m', unlink, HERE, a)
RECORDED('m', unlinkat, a, b)
RECORDED('m', symlink, HERE, b)
RECORDED('m', symlinkat, b, c)
MOVES(rename, HERE, a, HERE, b)
MOVES(renameat, a, b, c, d)
MOVES(renameat2, a, b, c, d)
OPENS(open, HERE, a, b)
OPENS(open64, HERE, a, b)
OPENS(__open_2, HERE, a, b)
OPENS(__open64_2, HERE, a, b)
OPENS(openat, a, b, c)
OPENS(openat64, a, b, c)
STREAMS(fopen)
STREAMS(fopen64)
STREAMS(freopen)
STREAMS(freopen64)
TRACED(chdir, HERE, a)
/* clang asks so for the real name of each file that it has opened, which reads nothing new. */
WRAPPED(readlink, if (strncmp(TEXT(a), "/proc/self/fd/", 14)) record('r', HERE, TEXT(a)))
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
