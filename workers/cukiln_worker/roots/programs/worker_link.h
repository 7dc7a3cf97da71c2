/* The sandbox's end of the socket to a driver's worker, for the nvcc shim and for watch.c.
 *
 * A message to the worker is a 64-bit size and a body. The request's is NUL-ended strings: program,
 * folder, mapped inodes, argument count, arguments with the call's name first, environment.
 * The answer is frames of a letter, a 64-bit size and a body: L, run here, with the NUL-ended
 * arguments in the body if there are any; R, run here and report, with a trace if the size is 1;
 * S, make other calls instead, with NUL-ended words in the body: a number that stands for the
 * output, and for each call a count and that many arguments;
 * P, a path to create; F and E, the content of that file or executable; 1 and 2, output for that
 * descriptor; A, send an empty message, as all before is done; X, the exit status, which is the size.
 * This side writes the files, so that the worker never writes into a live sandbox. */

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static FILE *worker;

static _Noreturn void fail(const char *what) {
    const char *reason = errno ? strerror(errno) : "the build was stopped";
    fprintf(stderr, "%s: %s: %s\n", program_invocation_short_name, what, reason);
    _exit(1);
}

static const char *name_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool is_among(const char *word, const char *const *words) {
    for (; *words; words++)
        if (!strcmp(word, *words)) return true;
    return false;
}

/* Such as cc, clang++-18 or x86_64-linux-gnu-gcc-12. */
static bool is_host_compiler(const char *name) {
    static const char *const compilers[] = {"cc", "c++", "gcc", "g++", "clang", "clang++", NULL};
    char plain[NAME_MAX + 1];
    snprintf(plain, sizeof plain, "%s", name);
    char *dash = strrchr(plain, '-');
    if (dash && !dash[1 + strspn(dash + 1, "0123456789.")]) *dash = 0, dash = strrchr(plain, '-');
    return is_among(dash ? dash + 1 : plain, compilers);
}

/* Whether the process runs a program of the toolchain, whose path it then writes. */
static bool runs_a_tool(const char *process, char program[PATH_MAX]) {
    char link[64];
    snprintf(link, sizeof link, "%s/exe", process);
    ssize_t size = readlink(link, program, PATH_MAX - 1);
    program[size > 0 ? size : 0] = 0;
    return !strncmp(program, "/opt/", 5) || !strncmp(program, "/usr/", 5);
}

static void list_mapped_inodes(FILE *into, const char *process) {
    static char text[2 * PATH_MAX];
    glob_t found = {0};
    snprintf(text, sizeof text, "%s/fd/*", process);
    glob(text, GLOB_NOSORT, NULL, &found);
    for (size_t index = 0; index < found.gl_pathc; index++) {
        const char *link = found.gl_pathv[index];
        struct stat status;
        /* The link's own mode shows how the file was opened. */
        if (readlink(link, text, 5) == 5 && !memcmp(text, "/src/", 5) && !lstat(link, &status) &&
            (status.st_mode & 0600) == 0600 && !stat(link, &status))
            fprintf(into, "%ju ", (uintmax_t)status.st_ino);
    }
    snprintf(text, sizeof text, "%s/maps", process);
    FILE *maps = fopen(text, "re");
    for (uintmax_t inode; maps && fgets(text, sizeof text, maps);)
        if (strstr(text, " /src/") && sscanf(text, "%*s %*cw%*cs %*s %*s %ju", &inode) == 1)
            fprintf(into, "%ju ", inode);
    if (maps) fclose(maps);
}

/* No event tells the worker of a write through a memory map until the file is closed. So it gets
 * the inodes under /src that any process has mapped for writing, or has open and could have mapped.
 * Only this side can see the sandbox's processes under every executor. Hundreds of other calls may
 * be waiting, so they and their shells, which map nothing, are passed over. */
static void list_all_mapped_inodes(FILE *into) {
    static const char *const waiting[] = {"bash", "dash", "nvcc", NULL};
    glob_t found = {0};
    glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &found);
    for (size_t index = 0; index < found.gl_pathc; index++) {
        char program[PATH_MAX];
        bool is_tool = runs_a_tool(found.gl_pathv[index], program);
        if (!is_tool || !(is_among(name_of(program), waiting) || is_host_compiler(name_of(program))))
            list_mapped_inodes(into, found.gl_pathv[index]);
    }
    list_mapped_inodes(into, "/proc/self");
}

static void send_all(const void *data, size_t size) {
    for (ssize_t done; size; size -= done, data = (const char *)data + done)
        if ((done = send(fileno(worker), data, size, MSG_NOSIGNAL)) < 0) fail("the worker's socket");
}

/* False if there is no worker to ask. */
static bool ask_worker(const char *program, int argc, char **argv) {
    char folder[PATH_MAX], *request;
    size_t size;
    struct sockaddr_un address = {AF_UNIX, "/tmp/.cukiln-calls"};
    int channel = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    FILE *text = open_memstream(&request, &size);
    if (connect(channel, (struct sockaddr *)&address, sizeof address) < 0 || !text ||
        !getcwd(folder, sizeof folder) || !(worker = fdopen(channel, "r"))) {
        close(channel);
        return false;
    }
    fprintf(text, "%s%c%s%c", program, 0, folder, 0);
    list_all_mapped_inodes(text);
    fprintf(text, "%c%d%c", 0, argc, 0);
    for (int index = 0; index < argc; index++) fprintf(text, "%s%c", argv[index], 0);
    for (char **variable = environ; *variable; variable++) fprintf(text, "%s%c", *variable, 0);
    if (fclose(text)) fail("the request");
    send_all(&(uint64_t){size}, sizeof(uint64_t));
    send_all(request, size);
    return true;
}

static void receive(void *into, size_t size) {
    errno = 0;
    if (fread(into, 1, size, worker) != size) fail("the worker's answer");
}

static void write_all(int file, const char *data, size_t size, const char *name) {
    for (ssize_t done; size; size -= done, data += done)
        if ((done = write(file, data, size)) < 0) fail(name);
}

static void copy(uint64_t size, int file, const char *name) {
    static char chunk[1 << 18];
    while (size) {
        size_t part = size < sizeof chunk ? size : sizeof chunk;
        receive(chunk, part);
        write_all(file, chunk, part, name);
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

/* Acts out frames until one is L, R, S or X. Returns its letter, with its body still to be read. */
static char act_out_answer(uint64_t *size) {
    static char path[PATH_MAX];
    for (char kind;;) {
        receive(&kind, 1);
        receive(size, sizeof *size);
        if (strchr("LRSX", kind)) return kind;
        if (kind == 'A') send_all(&(uint64_t){0}, sizeof(uint64_t));
        if (kind == '1') copy(*size, 1, "stdout");
        if (kind == '2') copy(*size, 2, "stderr");
        if (kind == 'F' || kind == 'E') write_file(path, *size, kind == 'E' ? 0777 : 0666);
        if (kind == 'P') {
            errno = ENAMETOOLONG;
            if (*size >= sizeof path) fail("an output");
            receive(path, *size);
            path[*size] = 0;
        }
    }
}
