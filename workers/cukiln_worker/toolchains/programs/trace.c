/* Preloaded into nvcc's steps: appends each path that they open or look for, found or not, to the
 * file that CUKILN_TRACE names, each ended by a NUL. It changes nothing that they see. */

#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Not from fcntl.h, whose declarations would clash with the ones below. */
enum { HERE = -100, APPEND_FLAGS = 01 | 0100 | 02000 | 02000000 };

static void record(int folder, const char *path) {
    static int trace = -1;
    const char *name = getenv("CUKILN_TRACE");
    /* The toolchain never changes, and only a path through "src" can lead from it to a source. */
    if (!name || !path || !*path || (!strncmp(path, "/opt/toolchain/", 15) && !strstr(path, "/src")))
        return;
    int saved = errno;
    if (trace < 0) trace = syscall(SYS_openat, HERE, name, APPEND_FLAGS, 0644);
    /* An empty path says that something could not be followed. */
    if (folder != HERE && path[0] != '/') path = "";
    size_t size = strlen(path) + 1;
    if (syscall(SYS_write, trace, path, size) != (long)size) _exit(125);
    errno = saved;
}

/* On x86-64 every argument of these functions travels in an integer register. */
typedef long (*function)(long, long, long, long, long);

#define TRACED(name, folder, path)                                                \
    long traced_##name(long a, long b, long c, long d, long e) __asm__(#name);    \
    long traced_##name(long a, long b, long c, long d, long e) {                  \
        static function real;                                                     \
        if (!real) real = (function)dlsym(RTLD_NEXT, #name);                      \
        if (!real) real = (function)dlvsym(RTLD_NEXT, #name, "GLIBC_2.2.5");      \
        if (!real) real = (function)dlvsym(RTLD_NEXT, #name, "GLIBC_2.4");        \
        record((int)(folder), (const char *)(path));                              \
        return real(a, b, c, d, e);                                               \
    }

TRACED(open, HERE, a)
TRACED(open64, HERE, a)
TRACED(__open_2, HERE, a)
TRACED(__open64_2, HERE, a)
TRACED(openat, a, b)
TRACED(openat64, a, b)
TRACED(fopen, HERE, a)
TRACED(fopen64, HERE, a)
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
