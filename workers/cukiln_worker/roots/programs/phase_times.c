/* Preloaded into nvcc's phases with steady.c. Each process notes its own CPU time as it ends, so a
 * compile's time can be split by phase whether nvcc or the worker ran them.
 *
 * A line is the program, its arch or `-`, and microseconds. Nothing is noted unless the worker has
 * made the file. */

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static char label[96];

__attribute__((constructor)) static void read_command(int argc, char **argv) {
    const char *program = program_invocation_short_name, *arch = "-", *macro;
    for (int n = 1; n < argc; n++) {
        if (!strcmp(argv[n], "-E")) program = "preprocess";
        if (!strcmp(argv[n - 1], "-arch")) arch = argv[n];
        if (!strncmp(argv[n], "-arch=", 6)) arch = argv[n] + 6;
        if ((macro = strstr(argv[n], "__CUDA_ARCH__="))) arch = macro + 14;
    }
    snprintf(label, sizeof label, "%.60s %.20s", program, arch);
}

__attribute__((destructor)) static void note_time(void) {
    struct timespec spent;
    char line[128];
    /* Not through the C library, where the tracer would take it for an input of the compile. */
    int file = syscall(SYS_openat, AT_FDCWD, PHASE_TIMES, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file < 0) return;
    if (!syscall(SYS_clock_gettime, CLOCK_PROCESS_CPUTIME_ID, &spent)) {
        long microseconds = spent.tv_sec * 1000000 + spent.tv_nsec / 1000;
        syscall(SYS_write, file, line, snprintf(line, sizeof line, "%s %ld\n", label, microseconds));
    }
    close(file);
}
