/* The sandbox's `nvcc`: the real one, with a constant pid and with /tmp to itself.
 *
 * nvcc numbers its temp files after those it finds, and their paths reach its outputs. Mounting
 * another /tmp is not allowed under Docker and would hide inputs there, so calls take turns. */

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void wait_for_turn(void) {
    /* This kind of lock survives exec, and no child that lingers inherits it. */
    struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    int file = open(NVCC_TURN, O_WRONLY | O_CREAT, 0600);
    while (fcntl(file, F_SETLKW, &whole) < 0 && errno == EINTR) {}
}

int main(int argc, char **argv) {
    (void)argc;
    const char *others = getenv("LD_PRELOAD");
    /* An nvcc that nvcc started is within its parent's turn. */
    if (!others || !strstr(others, PRELOAD)) {
        char *preloads = PRELOAD;
        if (others && asprintf(&preloads, "%s:%s", PRELOAD, others) < 0) return 126;
        setenv("LD_PRELOAD", preloads, 1);
        wait_for_turn();
    }
    argv[0] = REAL_NVCC; /* nvcc looks for its tools and headers beside this name */
    execv(NVCC_PROGRAM, argv);
    perror(NVCC_PROGRAM);
    return 127;
}
