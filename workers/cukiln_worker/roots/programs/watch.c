/* Preloaded into a driver's programs through /etc/ld.so.preload, which no build system clears.
 *
 * In gcc and clang it hands the call to the worker before the compiler starts. So no compiler is
 * moved or wrapped, and a call is seen by whichever name or path it was made. */

#include "cpu_time.h"
#include "worker_link.h"

#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* AddressSanitizer refuses to start unless it is the first library. */
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

struct content {
    const char *data;
    uint64_t size;
};

static struct content content_of(int file) {
    off_t size = lseek(file, 0, SEEK_END);
    void *data = size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : "";
    if (data == MAP_FAILED) fail("the compiler's output");
    return (struct content){data, size > 0 ? size : 0};
}

static pid_t fork_tied_child(void) {
    pid_t child = fork();
    if (child < 0) fail("fork");
    if (!child) prctl(PR_SET_PDEATHSIG, SIGKILL);
    return child;
}

static _Noreturn void restart_with(char **argv) {
    execv((const char *)getauxval(AT_EXECFN), argv);
    fail(argv[0]);
}

static int wait_for(pid_t child, struct rusage *usage) {
    int status;
    while (wait4(child, &status, 0, usage) < 0)
        if (errno != EINTR) fail("wait");
    return status;
}

static _Noreturn void become_compiler(char **argv, const int streams[2], const char *trace) {
    dup2(streams[0], 1);
    dup2(streams[1], 2);
    /* The name also tells the compilers that this one starts that they are part of its call. */
    setenv("CUKILN_TRACE", trace ?: "", true);
    if (trace) setenv("LD_PRELOAD", TRACER, true);
    restart_with(argv);
}

static int exit_code(int status) {
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* The report is a message of six 64-bit numbers (exit status, peak memory, microseconds of CPU, and
 * the sizes of stdout, stderr and the trace), and then those three. */
static _Noreturn void run_and_report(char **argv, bool is_traced) {
    char trace[] = "/tmp/.cukiln-trace-XXXXXX";
    int files[3] = {syscall(SYS_memfd_create, "stdout", 1), syscall(SYS_memfd_create, "stderr", 1),
                    mkostemp(trace, O_CLOEXEC)};
    if (files[0] < 0 || files[1] < 0 || files[2] < 0) fail("a file for the compiler's output");
    /* As with a pipe, no writer may overwrite another. */
    for (int index = 0; index < 2; index++) fcntl(files[index], F_SETFL, O_APPEND);
    signal(SIGCHLD, SIG_DFL);
    pid_t compiler = fork_tied_child();
    if (!compiler) become_compiler(argv, files, is_traced ? trace : NULL);
    struct rusage usage;
    int status = wait_for(compiler, &usage);
    unlink(trace);

    int code = exit_code(status);
    struct content parts[] = {content_of(files[0]), content_of(files[1]), content_of(files[2])};
    uint64_t size = 6 * sizeof size + parts[0].size + parts[1].size + parts[2].size;
    uint64_t head[] = {size, code, usage.ru_maxrss * 1024, cpu_microseconds(&usage),
                       parts[0].size, parts[1].size, parts[2].size};
    send_all(head, sizeof head);
    for (int index = 0; index < 3; index++) send_all(parts[index].data, parts[index].size);
    /* The worker stores the outputs before the caller can change them. */
    act_out_answer(&size);
    write_all(1, parts[0].data, parts[0].size, "stdout");
    write_all(2, parts[1].data, parts[1].size, "stderr");
    if (WIFSIGNALED(status)) raise(WTERMSIG(status));
    _exit(code);
}

static char **objects;
static volatile pid_t running_part;

static int run_part(char **argv) {
    running_part = fork_tied_child();
    if (!running_part) restart_with(argv);
    int status = wait_for(running_part, NULL);
    running_part = 0;
    return exit_code(status);
}

static void remove_objects(void) {
    for (char **object = objects; *object; object++) unlink(*object);
}

static void end_parts(int number) {
    if (running_part > 0 && !kill(running_part, SIGKILL)) waitpid(running_part, NULL, 0);
    remove_objects();
    signal(number, SIG_DFL);
    raise(number);
}

/* Calls with one output have the same names for their objects, so they must not overlap. make runs
 * such calls at once for a rule with two targets. The turn lasts until this process ends. */
static void wait_for_turn(off_t output) {
    int turns = open("/tmp/.cukiln-turns", O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    struct flock turn = {.l_type = F_WRLCK, .l_start = output, .l_len = 1};
    while (fcntl(turns, F_SETLKW, &turn) < 0)
        if (errno != EINTR) fail("the output's lock");
}

/* Each part is a call that is handed over like any other. As gcc does, this tries every compile,
 * links only if all succeed, and removes the objects, also when it is told to end. */
static _Noreturn void run_parts(char *name, uint64_t size) {
    char *text = malloc(size), **argv = calloc(size + 2, sizeof *argv);
    char **next_object = objects = calloc(size, sizeof *objects);
    if (!text || !argv || !objects) fail("the arguments");
    receive(text, size);
    fclose(worker);
    wait_for_turn(atoll(text));
    signal(SIGCHLD, SIG_DFL);
    for (const int *number = (const int[]){SIGHUP, SIGINT, SIGTERM, 0}; *number; number++)
        if (signal(*number, end_parts) == SIG_IGN) signal(*number, SIG_IGN);
    argv[0] = name;
    int worst = 0;
    for (char *word = text + strlen(text) + 1; word < text + size;) {
        int count = atoi(word);
        for (int index = 1; index <= count; index++) argv[index] = word += strlen(word) + 1;
        argv[count + 1] = NULL;
        word += strlen(word) + 1;
        bool is_link = word == text + size;
        if (!is_link) *next_object++ = argv[count];
        int code = is_link && worst ? worst : run_part(argv);
        if (code > worst) worst = code;
    }
    remove_objects();
    _exit(worst);
}

static bool has_standard_streams(void) {
    return fcntl(0, F_GETFD) >= 0 && fcntl(1, F_GETFD) >= 0 && fcntl(2, F_GETFD) >= 0;
}

__attribute__((constructor)) static void start(int argc, char **argv) {
    int saved = errno;
    char program[PATH_MAX];
    /* nvcc's own preload marks the host compiler that nvcc runs. */
    if (argc > 1 && is_host_compiler(name_of(argv[0])) && !getenv("LD_PRELOAD") &&
        !getenv("CUKILN_TRACE") && runs_a_tool("/proc/self", program) &&
        is_host_compiler(name_of(program)) && has_standard_streams() &&
        ask_worker(program, argc, argv)) {
        uint64_t size;
        char kind = act_out_answer(&size);
        if (kind == 'X') _exit(size);
        if (kind == 'R') run_and_report(argv, size);
        if (kind == 'S') run_parts(argv[0], size);
        fclose(worker);
    }
    errno = saved;
}
