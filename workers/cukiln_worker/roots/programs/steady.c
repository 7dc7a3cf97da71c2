/* Preloaded into nvcc and its phases, so that they give the same bytes wherever they run.
 *
 * - The pid is constant, since they put it into temp names and module ids.
 * - Relocatable objects must not share a module id, so their front ends get the object's own pid.
 * - A file that the build has just made seems as old as the sources, since they record its time.
 * - A canonical variable that the caller has cleared is set again, as it is for any other step. */

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int pid = FIXED_PID;
static bool records_times;

int getpid(void) { return pid; }

static bool is_among(const char *word, char *const *words) {
    for (; *words; words++)
        if (!strcmp(word, *words)) return true;
    return false;
}

static uint64_t mixed(uint64_t hash, const char *text) {
    do hash = (hash ^ (unsigned char)*text) * 0x100000001b3; /* FNV-1a */
    while (*text++);
    return hash;
}

/* From the words that tell one object of a source from another. Archs and thread counts stay out,
 * so that changing them changes no more bytes than it must. */
static int pid_of_object(char **argv) {
    static const char *const telling[] = {
        "-o", "--output-file", "-odir", "--output-directory", "-D", "--define-macro", "-U",
        "--undefine-macro", "-I", "--include-path", "-include", "--pre-include", NULL};
    char folder[PATH_MAX];
    uint64_t hash = mixed(0xcbf29ce484222325, getcwd(folder, sizeof folder) ? folder : "");
    for (char **word = argv + 1; *word; word++)
        for (const char *const *option = telling; *option; option++)
            if (!strncmp(*word, *option, strlen(*option)))
                hash = mixed(hash, !strcmp(*word, *option) && word[1] ? word[1] : *word);
    return 1000000000 + hash % 1000000000;
}

static void start_nvcc(char **argv) {
    static const char *const canonical[][2] = {CANONICAL_VARIABLES};
    for (size_t n = 0; n < sizeof canonical / sizeof *canonical; n++)
        setenv(canonical[n][0], canonical[n][1], false);
    char text[16];
    snprintf(text, sizeof text, "%d", pid_of_object(argv));
    setenv(OBJECT_PID, text, true);
    /* The worker replays the listed phases, with the variables that are listed in this form. */
    if (getenv("CUKILN_TRACE") && argv[1] && !strcmp(argv[1], "--dryrun"))
        fprintf(stderr, "#$ %s=%s\n", OBJECT_PID, text);
}

__attribute__((constructor)) static void start(int argc, char **argv) {
    if (!argc) return;
    const char *name = program_invocation_short_name;
    bool is_front_end = !strcmp(name, "cicc") || !strcmp(name, "cudafe++");
    records_times = is_front_end || !strcmp(name, "ptxas");
    if (!strcmp(name, "nvcc")) start_nvcc(argv);
    if (is_front_end && is_among("--device-c", argv) && getenv(OBJECT_PID))
        pid = atoi(getenv(OBJECT_PID));
}

static int aged(int failed, const char *path, struct stat *status) {
    if (!failed && records_times && strncmp(path, "/opt/", 5) && strncmp(path, "/usr/", 5))
        status->st_mtim = (struct timespec){.tv_sec = SANDBOX_EPOCH};
    return failed;
}

/* NVIDIA's programs are built for a C library in which `stat` has this name. */
int __xstat(int version, const char *path, struct stat *status) {
    static int (*real)(int, const char *, struct stat *);
    if (!real) real = dlsym(RTLD_NEXT, "__xstat");
    if (!real) real = dlvsym(RTLD_NEXT, "__xstat", "GLIBC_2.2.5");
    return aged(real(version, path, status), path, status);
}
