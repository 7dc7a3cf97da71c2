/* The sandbox's processes, as its own /proc shows them. */

#include "supervisor.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

/* The start of a file, valid until the next call; empty if it cannot be read. */
static const char *text_of(const char *path) {
    static char text[4096];
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, text, sizeof text - 1);
    if (file >= 0) close(file);
    text[size > 0 ? size : 0] = 0;
    return text;
}

static uint64_t number_after(const char *path, const char *label) {
    const char *found = strstr(text_of(path), label);
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

static void add_process(struct usage *sum, int pid, bool exact) {
    char path[64];
    unsigned long threads, pages;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    const char *fields = strrchr(text_of(path), ')'); /* the name before it may hold anything */
    const char *format = ") %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s"
                         " %lu %*s %*s %*s %lu";
    if (!fields || sscanf(fields, format, &threads, &pages) != 2) return;
    snprintf(path, sizeof path, "/proc/%d/smaps_rollup", pid);
    uint64_t share = exact ? number_after(path, "\nPss:") * 1024 : 0;
    sum->memory += share ? share : pages * sysconf(_SC_PAGESIZE);
    sum->tasks += threads;
}

struct usage measure_processes(bool exact) {
    struct usage sum = {0, 0};
    DIR *all = opendir("/proc");
    for (struct dirent *entry; all && (entry = readdir(all));) {
        int pid = atoi(entry->d_name);
        if (pid > 1 && pid != getpid()) add_process(&sum, pid, exact);
    }
    if (all) closedir(all);
    struct statvfs shared;
    if (statvfs("/dev/shm", &shared) == 0)
        sum.memory += (shared.f_blocks - shared.f_bfree) * shared.f_frsize;
    return sum;
}

uint64_t memory_kills(void) {
    return number_after("/sys/fs/cgroup/memory.events", "\noom_kill ") +
           number_after("/sys/fs/cgroup/memory/memory.oom_control", "\noom_kill ");
}

uint64_t refused_forks(void) {
    return number_after("/sys/fs/cgroup/pids.events", "max ") +
           number_after("/sys/fs/cgroup/pids/pids.events", "max ");
}

bool in_sandbox(void) { return strcmp(text_of("/proc/1/comm"), "supervisor\n") == 0; }

bool kill_everything(void) {
    while (waitpid(-1, NULL, WNOHANG) > 0) {}
    /* Reaches this pid namespace only, spares its first process, and no fork outruns it. */
    bool any = kill(-1, SIGKILL) == 0;
    while (wait(NULL) > 0 || errno == EINTR) {}
    return any;
}

static bool has_entries(const char *path) {
    int count = 0;
    DIR *folder = opendir(path);
    while (folder && readdir(folder)) count++;
    if (folder) closedir(folder);
    return count > 2;
}

static bool has_rows(const char *path) {
    const char *heading_end = strchr(text_of(path), '\n');
    return heading_end && heading_end[1];
}

bool ipc_is_left(void) {
    unlink(NVCC_TURN);
    return has_entries("/dev/shm") || has_entries("/dev/mqueue") || has_rows("/proc/sysvipc/shm") ||
           has_rows("/proc/sysvipc/sem") || has_rows("/proc/sysvipc/msg");
}
