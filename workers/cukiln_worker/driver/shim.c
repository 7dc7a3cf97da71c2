/* A driver's `nvcc`: hands the call to the worker, then acts out the answer.
 *
 * The request is NUL-ended strings: folder, mapped inodes, argument count, arguments, environment.
 * The answer is frames of a letter, a 64-bit size and a body: L, run here, with the NUL-ended
 * arguments in the body if there are any; P, a path to create; F and E, the content of that file or
 * executable; 1 and 2, output for that descriptor; X, the exit status, which is the size.
 * This side writes the files, so that the worker never writes into a live sandbox. */

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

extern char **environ;
static FILE *worker;

static _Noreturn void fail(const char *what) {
    fprintf(stderr, "nvcc: %s: %s\n", what, errno ? strerror(errno) : "the build was stopped");
    exit(1);
}

static _Noreturn void run_here(char **argv) {
    if (worker) fclose(worker);
    argv[0] = LOCAL_NVCC;
    execv(LOCAL_NVCC, argv);
    fail(LOCAL_NVCC);
}

/* As `ccache`, it runs the command that follows, and takes ccache's own options in silence. */
static _Noreturn void launch(char **argv) {
    if (!argv[1] || argv[1][0] == '-') exit(0);
    execvp(argv[1], argv + 1);
    fail(argv[1]);
}

static void send_string(const char *text) { fwrite(text, strlen(text) + 1, 1, worker); }

/* No event tells the worker of a write through a memory map until the file is closed. So it gets
 * the inodes under /src that any process has mapped for writing, or has open and could have mapped.
 * Only this side can see the sandbox's processes under every executor. */
static void send_mapped_inodes(void) {
    static char text[2 * PATH_MAX];
    glob_t found = {0};
    glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &found);
    for (size_t index = 0; index < found.gl_pathc; index++) {
        const char *link = found.gl_pathv[index];
        struct stat status;
        /* The link's own mode shows how the file was opened. */
        if (readlink(link, text, 5) == 5 && !memcmp(text, "/src/", 5) && !lstat(link, &status) &&
            (status.st_mode & 0600) == 0600 && !stat(link, &status))
            fprintf(worker, "%ju ", (uintmax_t)status.st_ino);
    }
    found = (glob_t){0};
    glob("/proc/[0-9]*/maps", GLOB_NOSORT, NULL, &found);
    for (size_t index = 0; index < found.gl_pathc; index++) {
        FILE *maps = fopen(found.gl_pathv[index], "re");
        for (uintmax_t inode; maps && fgets(text, sizeof text, maps);)
            if (strstr(text, " /src/") && sscanf(text, "%*s %*cw%*cs %*s %*s %ju", &inode) == 1)
                fprintf(worker, "%ju ", inode);
        if (maps) fclose(maps);
    }
    send_string("");
}

static void receive(void *into, size_t size) {
    errno = 0;
    if (fread(into, 1, size, worker) != size) fail("the worker's answer");
}

static char **receive_arguments(uint64_t size) {
    char *text = malloc(size), **argv = calloc(size + 2, sizeof *argv), **next = argv + 1;
    if (!text || !argv) fail("the arguments");
    receive(text, size);
    for (char *word = text; word < text + size; word += strlen(word) + 1) *next++ = word;
    /* They hold what these variables held. */
    unsetenv("NVCC_PREPEND_FLAGS");
    unsetenv("NVCC_APPEND_FLAGS");
    return argv;
}

static void copy(uint64_t size, int file, const char *name) {
    static char chunk[1 << 18];
    while (size) {
        size_t part = size < sizeof chunk ? size : sizeof chunk;
        receive(chunk, part);
        for (ssize_t at = 0, done; at < (ssize_t)part; at += done)
            if ((done = write(file, chunk + at, part - at)) < 0) fail(name);
        size -= part;
    }
}

static void write_file(char *path, uint64_t size, mode_t mode) {
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, 0777);
    }
    unlink(path);
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
    if (file < 0) fail(path);
    copy(size, file, path);
    if (close(file) < 0) fail(path);
}

int main(int argc, char **argv) {
    const char *slash = strrchr(argv[0], '/'), *name = slash ? slash + 1 : argv[0];
    if (!strcmp(name, "ccache") || !strcmp(name, "sccache")) launch(argv);

    static char path[PATH_MAX], count[16];
    struct sockaddr_un address = {AF_UNIX, "/tmp/.cukiln-nvcc"};
    int channel = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(channel, (struct sockaddr *)&address, sizeof address) < 0 ||
        !getcwd(path, sizeof path) || !(worker = fdopen(channel, "r+")))
        run_here(argv);
    send_string(path);
    send_mapped_inodes();
    snprintf(count, sizeof count, "%d", argc - 1);
    send_string(count);
    for (int index = 1; index < argc; index++) send_string(argv[index]);
    for (char **variable = environ; *variable; variable++) send_string(*variable);
    if (fflush(worker) || shutdown(channel, SHUT_WR)) fail("the worker's socket");

    for (;;) {
        char kind;
        uint64_t size;
        receive(&kind, 1);
        receive(&size, sizeof size);
        if (kind == 'L') run_here(size ? receive_arguments(size) : argv);
        if (kind == 'X') return size;
        if (kind == '1') copy(size, 1, "stdout");
        if (kind == '2') copy(size, 2, "stderr");
        if (kind == 'F' || kind == 'E') write_file(path, size, kind == 'E' ? 0777 : 0666);
        if (kind == 'P') {
            errno = ENAMETOOLONG;
            if (size >= sizeof path) fail("an output");
            receive(path, size);
            path[size] = 0;
        }
    }
}
