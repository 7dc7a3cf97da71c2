/* Runs a session's commands inside the sandbox and keeps them within its limits.
 *
 *     supervisor MEMORY TASKS GROWTH NPROC USER GROUP
 *
 * MEMORY is 0 where a cgroup enforces it, and NPROC is 0 for no RLIMIT_NPROC. USER and GROUP are
 * the worker's, as seen from here; USER is -1 if the worker is root and can reach any file.
 *
 * A request on stdin is a 32-bit size, then NUL-ended strings: folder, a file for stdout or
 * nothing, argument count, arguments, environment. An empty request or the end of stdin, as when
 * the worker dies, ends the session.
 * A frame on stdout is a letter, a 32-bit size and a body (see executors/supervised.py).
 * Commands write to a pipe of their own, and can neither signal nor open this process. */

#include "cpu_time.h"
#include "supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { TICK_MS = 20, CALM_TICK_MS = 60, CALM_TASKS = 4, WALK_MS = 250, MIB = 1 << 20 };

static uint64_t max_memory, max_tasks, max_growth, nproc, first_size, peak;
static long worker_user, worker_group;
static int64_t next_tick, next_walk;
static int child_signals;
static bool started;

static int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* A failure is ignored: if the worker is gone, stdin says so. */
static void write_all(const void *data, size_t size) {
    for (ssize_t done; size && (done = write(1, data, size)) > 0; size -= done)
        data = (const char *)data + done;
}

static bool read_all(void *data, size_t size) {
    for (ssize_t done; size && (done = read(0, data, size)) > 0; size -= done)
        data = (char *)data + done;
    return size == 0;
}

static void send_frame(char kind, const void *body, uint32_t size) {
    char head[5] = {kind};
    memcpy(head + 1, &size, sizeof size);
    write_all(head, sizeof head);
    write_all(body, size);
}

static void send_number(char kind, uint64_t number) { send_frame(kind, &number, sizeof number); }

/* Of this process and of all that have ended so far. */
static void send_usage(void) {
    struct rusage own, commands;
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &commands);
    send_number('C', cpu_microseconds(&own) + cpu_microseconds(&commands));
    send_number('M', peak);
}

static void hand_back(bool unlock) {
    if (worker_user >= 0 && (unlock || geteuid() == 0))
        give_workspace(worker_user, worker_group, unlock);
}

static _Noreturn void finish(const char *stop) {
    bool untidy = kill_everything();
    hand_back(true);
    untidy |= ipc_is_left();
    send_usage();
    if (stop) send_frame('S', stop, strlen(stop));
    send_number('E', untidy);
    exit(0);
}

static void enforce_limits(bool at_once) {
    int64_t now = now_ms();
    if (!at_once && now < next_tick) return;
    struct usage usage = measure_processes(false);
    next_tick = now + TICK_MS + usage.tasks / 2; /* hundreds of calls may be waiting for a slot */
    /* Each look takes a little from the compilers, and a few of them far from the limit need fewer. */
    if (usage.tasks <= CALM_TASKS && (!max_memory || usage.memory + 1024 * MIB < max_memory))
        next_tick = now + CALM_TICK_MS;
    if (usage.tasks > max_tasks || refused_forks()) finish("processes");
    if (max_memory && usage.memory > max_memory) usage = measure_processes(true);
    if (usage.memory > peak) peak = usage.memory;
    if ((max_memory && usage.memory > max_memory) || memory_kills()) finish("memory");
    if (!at_once && now < next_walk) return;
    if (measure_workspace() > first_size + max_growth) finish("output");
    next_walk = now + WALK_MS + 20 * (now_ms() - now); /* a large tree is walked less often */
}

/* Sets the soft limit, and with `binding` the hard one too, as far as the host allows. */
static void set_limit(int resource, rlim_t value, bool binding) {
    struct rlimit limit;
    getrlimit(resource, &limit);
    limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
    if (binding) limit.rlim_max = limit.rlim_cur;
    setrlimit(resource, &limit);
}

static _Noreturn void fail(const char *what, int status) {
    dprintf(2, "%.200s: %s\n", what, strerror(errno));
    _exit(status);
}

/* Under Docker the supervisor is root, to hand files over. A command keeps nothing of that. */
static void drop_privileges(void) {
    if (geteuid() != 0) return;
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0; capability++) {}
    if (setgroups(0, NULL) || setgid(SANDBOX_UID) || setuid(SANDBOX_UID)) fail("setuid", 126);
}

static _Noreturn void become_command(char *request, size_t size, int output) {
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), 0);
    dup2(output, 1);
    dup2(output, 2);
    setsid();
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
    umask(SANDBOX_UMASK);
    set_limit(RLIMIT_CORE, 0, true);
    set_limit(RLIMIT_STACK, 8 * MIB, false);
    set_limit(RLIMIT_FSIZE, max_growth + MIB, true); /* bounds one file between two walks */
    if (nproc) set_limit(RLIMIT_NPROC, nproc, true);
    drop_privileges();

    char *folder = request, *file = folder + strlen(folder) + 1, *next = file + strlen(file) + 1;
    if (*file && dup2(open(file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666), 1) < 0)
        fail(file, 126);
    size_t argc = atol(next), count = 0;
    char **strings = calloc(size + 2, sizeof *strings);
    if (!strings) fail("calloc", 126);
    while ((next += strlen(next) + 1) < request + size) {
        strings[count++] = next;
        if (count == argc) count++; /* the NULL between arguments and environment */
    }
    environ = strings + argc + 1;
    if (chdir(folder) < 0) fail(folder, 126);
    execvp(strings[0], strings);
    fail(strings[0], errno == ENOENT ? 127 : 126);
}

static ssize_t forward(int output) {
    static char chunk[1 << 16];
    ssize_t size = read(output, chunk, sizeof chunk);
    if (size > 0) send_frame('O', chunk, size);
    return size;
}

/* Reaps orphans too. Returns the command's status as a shell would, or -1 while it runs. */
static int reap(pid_t command) {
    struct signalfd_siginfo info;
    while (read(child_signals, &info, sizeof info) > 0) {}
    int result = -1, status;
    struct rusage usage;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
        /* The kernel's figure catches a peak between two ticks. */
        if (usage.ru_maxrss * UINT64_C(1024) > peak) peak = usage.ru_maxrss * UINT64_C(1024);
        if (pid == command) result = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    return result;
}

static void run(char *request, size_t size) {
    if (geteuid() == 0) give_workspace(SANDBOX_UID, SANDBOX_UID, false);
    if (!started) first_size = measure_workspace();
    started = true;
    next_walk = now_ms() + WALK_MS;

    int ends[2], status = -1, unread = 0;
    if (pipe2(ends, O_CLOEXEC) < 0) fail("pipe", 1);
    /* Or the command could not open /dev/stdout. */
    if (geteuid() == 0 && fchown(ends[1], SANDBOX_UID, SANDBOX_UID) < 0) fail("fchown", 1);
    pid_t command = fork();
    if (command < 0) finish(errno == EAGAIN ? "processes" : "memory");
    if (command == 0) become_command(request, size, ends[1]);
    close(ends[1]);

    struct pollfd events[] = {{0, POLLIN, 0}, {ends[0], POLLIN, 0}, {child_signals, POLLIN, 0}};
    while (status < 0) {
        int64_t until_tick = next_tick - now_ms();
        poll(events, 3, until_tick > TICK_MS ? until_tick : TICK_MS);
        if (events[0].revents) finish(NULL);
        if (events[1].revents && forward(ends[0]) <= 0) events[1].fd = -1;
        if (events[2].revents) status = reap(command);
        enforce_limits(false);
    }
    /* Only what is there now: a process left in the background may write for ever. */
    ioctl(ends[0], FIONREAD, &unread);
    for (ssize_t done; unread > 0 && (done = forward(ends[0])) > 0;) unread -= done;
    close(ends[0]);
    enforce_limits(true);
    hand_back(false);
    send_usage();
    send_number('X', status);
}

int main(int argc, char **argv) {
    if (argc != 7 || !in_sandbox()) return 2;
    max_memory = atoll(argv[1]), max_tasks = atoll(argv[2]), max_growth = atoll(argv[3]);
    nproc = atoll(argv[4]), worker_user = atol(argv[5]), worker_group = atol(argv[6]);

    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    set_limit(RLIMIT_NOFILE, 1 << 16, false);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    child_signals = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    send_frame('R', NULL, 0);

    for (;;) {
        struct pollfd input = {0, POLLIN, 0};
        while (poll(&input, 1, started ? TICK_MS : -1) <= 0) {
            reap(0);
            if (started) enforce_limits(false);
        }
        uint32_t size;
        char *request = read_all(&size, sizeof size) && size ? malloc(size) : NULL;
        if (!request || !read_all(request, size)) finish(NULL);
        run(request, size);
        free(request);
    }
}
