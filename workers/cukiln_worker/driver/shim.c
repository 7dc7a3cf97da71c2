/* A driver's `nvcc`: hands the call to the worker, then acts out the answer. */

#include "worker_link.h"

static _Noreturn void run_here(char **argv) {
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

int main(int argc, char **argv) {
    const char *name = name_of(argv[0]);
    if (!strcmp(name, "ccache") || !strcmp(name, "sccache")) launch(argv);
    if (!ask_worker("nvcc", argc, argv)) run_here(argv);
    uint64_t size;
    if (act_out_answer(&size) == 'X') return size;
    run_here(size ? receive_arguments(size) : argv);
}
