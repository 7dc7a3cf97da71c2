/* Preloaded into nvcc and its phases, so that they give the same bytes wherever they run.
 *
 * - The pid is constant, since they put it into temp names and module ids.
 * - Relocatable objects must not share a module id, so their front ends get the object's own pid.
 * - A file that the build has just made seems as old as the sources, since they record its time.
 * - A canonical variable that the caller has cleared is set again, as it is for any other step.
 * - Temp files are in /tmp whatever TMPDIR says, since their paths reach some outputs.
 * - cicc's allocator returns no memory to the system while it runs: see keep_freed_memory. */

#include <ctype.h>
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

/* FNV-1a, with its high half folded down: or the words -DA=1 -DB=2 could sum as -DA=2 -DB=1 do. */
static uint64_t hashed(const char *text) {
    uint64_t hash = 0xcbf29ce484222325;
    for (; *text; text++) hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    for (int round = 0; round < 2; round++) hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
    return hash;
}

/* Of a word that tells one object of a source from another, else 0. Archs and thread counts stay
 * out, so that changing them changes no more bytes than it must. */
static uint64_t hash_of(const char *before, const char *word) {
    static const char *const telling[] = {
        "-o", "--output-file", "-odir", "--output-directory", "-D", "--define-macro", "-U",
        "--undefine-macro", "-I", "--include-path", "-include", "--pre-include", NULL};
    for (const char *const *option = telling; *option; option++)
        if (!strcmp(before, *option) || !strncmp(word, *option, strlen(*option)))
            return hashed(word);
    return 0;
}

/* nvcc splits such a variable at the spaces outside double quotes. */
static uint64_t hash_of_added(const char *variable) {
    char *text = strdup(getenv(variable) ?: ""), *before = "", *word = text;
    uint64_t sum = 0;
    bool is_quoted = false, is_last = !text;
    for (char *at = text; !is_last; at++) {
        is_quoted ^= *at == '"';
        if ((is_last = !*at) || (isspace((unsigned char)*at) && !is_quoted)) {
            *at = 0;
            if (*word) sum += hash_of(before, word), before = word;
            word = at + 1;
        }
    }
    free(text);
    return sum;
}

/* A sum, so that it is the same once a step has the added flags among its arguments. */
static int pid_of_object(char **argv) {
    char folder[PATH_MAX];
    uint64_t sum = hashed(getcwd(folder, sizeof folder) ? folder : "");
    sum += hash_of_added("NVCC_PREPEND_FLAGS") + hash_of_added("NVCC_APPEND_FLAGS");
    for (char **word = argv + 1; *word; word++) sum += hash_of(word[-1], *word);
    return 1000000000 + sum % 1000000000;
}

/* The code that cicc generates can depend on the order of its objects in memory. Its allocator,
 * jemalloc, normally releases freed pages on a timer, which changes where later objects go. So a busy
 * machine could get other machine code than an idle one. With the timer off, both get the same. */
static void keep_freed_memory(void) {
    const char *given = getenv("MALLOC_CONF") ?: "", *ours = "dirty_decay_ms:-1,muzzy_decay_ms:-1";
    char *both;
    if (asprintf(&both, "%s%s%s", given, *given ? "," : "", ours) < 0) return;
    setenv("MALLOC_CONF", both, true);
    free(both);
}

static void start_nvcc(char **argv) {
    static const char *const canonical[][2] = {CANONICAL_VARIABLES};
    for (size_t n = 0; n < sizeof canonical / sizeof *canonical; n++)
        setenv(canonical[n][0], canonical[n][1], false);
    setenv("TMPDIR", "/tmp", true);
    keep_freed_memory();
    char text[16];
    snprintf(text, sizeof text, "%d", pid_of_object(argv));
    setenv(OBJECT_PID, text, true);
    /* The worker replays the listed phases, with the variables that are listed in this form. */
    if (getenv("CUKILN_TRACE") && argv[1] && !strcmp(argv[1], "--dryrun"))
        fprintf(stderr, "#$ %s=%s\n#$ MALLOC_CONF=%s\n", OBJECT_PID, text, getenv("MALLOC_CONF"));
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
