/* Gives a command of `cukiln shell` standard streams that lead out of the sandbox.
 *
 *     terminal STREAMS COMMAND...
 *
 * STREAMS has a letter each for stdin, stdout and stderr: t for a terminal, p for a pipe. Both are
 * made here and their far ends are sent out, so the sandbox never holds the user's own terminal or
 * files. The command starts when a byte comes back, by which time the terminal has its size. */

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int checked(int result, const char *what) {
    if (result >= 0) return result;
    perror(what);
    exit(126);
}

static void send_ends(const int ends[3]) {
    struct sockaddr_un address = {AF_UNIX, TERMINAL_SOCKET};
    int channel = checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
    checked(connect(channel, (struct sockaddr *)&address, sizeof address), TERMINAL_SOCKET);
    char byte = 0;
    union {
        struct cmsghdr head;
        char room[CMSG_SPACE(3 * sizeof *ends)];
    } rights = {.head = {CMSG_LEN(3 * sizeof *ends), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.head), ends, 3 * sizeof *ends);
    struct iovec data = {&byte, 1};
    struct msghdr message = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    checked(sendmsg(channel, &message, 0), "sendmsg");
    if (read(channel, &byte, 1) != 1) exit(126);
}

int main(int argc, char **argv) {
    if (argc < 3 || strlen(argv[1]) != 3) return 2;
    int near[3], far[3], master = -1, terminal = -1;
    if (strchr(argv[1], 't')) {
        master = checked(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), "/dev/ptmx");
        checked(unlockpt(master), "unlockpt");
        terminal = checked(open(ptsname(master), O_RDWR | O_CLOEXEC), "/dev/pts");
        /* The supervisor has made this process the leader of a session. */
        checked(ioctl(terminal, TIOCSCTTY, 0), "the controlling terminal");
    }
    for (int stream = 0; stream < 3; stream++) {
        int ends[2];
        if (argv[1][stream] == 't') {
            near[stream] = terminal, far[stream] = master;
        } else {
            checked(pipe2(ends, O_CLOEXEC), "pipe");
            near[stream] = ends[stream != 0], far[stream] = ends[stream == 0];
        }
    }
    send_ends(far);
    for (int stream = 0; stream < 3; stream++) dup2(near[stream], stream);
    execvp(argv[2], argv + 2);
    int status = errno == ENOENT ? 127 : 126;
    perror(argv[2]);
    return status;
}
