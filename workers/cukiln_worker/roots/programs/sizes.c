/* Part of watch.c's library. A driver is keyed on the sources that it opened, but `stat` gives a
 * file's size without opening it. So a source whose status is asked for is opened as well.
 *
 * Build tools ask for the status of every source and use no size, so they are left out. Where the
 * project has CMake or Meson use one, core/drivers/sizes.py finds that. A shell tests only whether
 * a file is empty, which is part of the key in any case. */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { DAY = 86400, STATX_CALL = 332, STATX_MODE_AT = 28, STATX_MTIME_AT = 112 };

static bool may_use_sizes = true;

static bool is_named(const char *path, const char *const *names) {
    const char *slash = strrchr(path, '/');
    for (; *names; names++)
        if (!strcmp(slash ? slash + 1 : path, *names)) return true;
    return false;
}

static bool lists_only_names(int argc, char **argv) {
    for (int index = 1; index < argc; index++)
        if (*argv[index] == '-' && argv[index][strspn(argv[index], "-1adR")]) return false;
    return is_named(argv[0], (const char *[]){"ls", NULL});
}

__attribute__((constructor)) static void start(int argc, char **argv) {
    static const char *const tools[] = {"make", "gmake", "ninja", "sh", "bash", "dash", NULL};
    static const char *const cmake[] = {"cmake", NULL}, *const meson[] = {"meson", NULL};
    if (!argc) return;
    bool is_cmake = is_named(argv[0], cmake) && (argc < 2 || strcmp(argv[1], "-E"));
    bool is_meson = argc > 1 && is_named(argv[1], meson) && strstr(argv[0], "python");
    bool is_supervisor = !strcmp(argv[0], SUPERVISOR);
    may_use_sizes = !(is_named(argv[0], tools) || is_cmake || is_meson || is_supervisor ||
                      lists_only_names(argc, argv));
}

/* Closing a file gives up the program's locks on it, so one that the build has written is spared. */
static void note(int folder, const char *path, mode_t mode, int64_t modified) {
    if (!may_use_sizes || !S_ISREG(mode) || modified > SANDBOX_EPOCH + DAY || !path || !*path) return;
    if (!strncmp(path, "/opt/toolchain/", 15) && !strstr(path, "/src")) return;
    int saved = errno;
    long file = syscall(SYS_openat, folder, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file >= 0) syscall(SYS_close, file);
    errno = saved;
}

/* On x86-64 the kernel's structure is the C library's, under all these names. */
static int status_of(int folder, const char *path, struct stat *status, int flags) {
    int failed = syscall(SYS_newfstatat, folder, path, status, flags);
    if (!failed) note(folder, path, status->st_mode, status->st_mtime);
    return failed;
}

#define UNUSED __attribute__((unused))
#define DEFINED(name, parameters, folder, flags)  \
    int noted_##name parameters __asm__(#name);   \
    int noted_##name parameters { return status_of(folder, path, status, flags); }
#define BOTH(name, parameters, folder, flags) \
    DEFINED(name, parameters, folder, flags) DEFINED(name##64, parameters, folder, flags)

BOTH(stat, (const char *path, struct stat *status), AT_FDCWD, 0)
BOTH(lstat, (const char *path, struct stat *status), AT_FDCWD, AT_SYMLINK_NOFOLLOW)
BOTH(fstatat, (int at, const char *path, struct stat *status, int flags), at, flags)
BOTH(__xstat, (UNUSED int v, const char *path, struct stat *status), AT_FDCWD, 0)
BOTH(__lxstat, (UNUSED int v, const char *path, struct stat *status), AT_FDCWD, AT_SYMLINK_NOFOLLOW)
BOTH(__fxstatat, (UNUSED int v, int at, const char *path, struct stat *status, int flags), at, flags)

/* By offsets, as older headers lack the structure. */
int noted_statx(int at, const char *path, int flags, unsigned mask, char *status) __asm__("statx");
int noted_statx(int at, const char *path, int flags, unsigned mask, char *status) {
    int failed = syscall(STATX_CALL, at, path, flags, mask, status);
    if (!failed)
        note(at, path, *(uint16_t *)(status + STATX_MODE_AT), *(int64_t *)(status + STATX_MTIME_AT));
    return failed;
}

/* These walk folders with calls of the C library's own, so any size may have been seen. The version
 * is named, since `dlsym` before glibc 2.36 gives the oldest. */
#define WALKER(name, version)                                                           \
    long noted_##name(long a, long b, long c, long d) __asm__(#name);                   \
    long noted_##name(long a, long b, long c, long d) {                                 \
        long (*real)(long, long, long, long) = dlvsym(RTLD_NEXT, #name, version);       \
        if (!real) real = dlsym(RTLD_NEXT, #name);                                      \
        if (may_use_sizes) syscall(SYS_mknodat, AT_FDCWD, ANY_SIZE, S_IFREG | 0644, 0); \
        return real(a, b, c, d);                                                        \
    }

WALKER(ftw, "GLIBC_2.2.5")
WALKER(ftw64, "GLIBC_2.2.5")
WALKER(nftw, "GLIBC_2.3.3")
WALKER(nftw64, "GLIBC_2.3.3")
WALKER(fts_open, "GLIBC_2.2.5")
WALKER(fts64_open, "GLIBC_2.23")
