/* Preloaded into replayed phases: asks the kernel for huge pages under the compilers' heaps.
 *
 * It is safe because a program cannot tell the size of its pages, and its addresses already differ
 * from run to run. Where the kernel has no huge pages to give, the advice does nothing. */

#include <errno.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MIB = 1 << 20, PAGE = 4096 };

/* The others are over too soon. This may be asked before any constructor has run. */
static bool gains(void) {
    const char *name = program_invocation_short_name ?: "";
    return !strcmp(name, "cicc") || !strcmp(name, "ptxas") || !strcmp(name, "cc1plus") ||
           !strcmp(name, "cudafe++");
}

/* cicc and gcc map most of their memory themselves. */
void *mmap(void *at, size_t size, int access, int flags, int file, off_t offset) {
    void *mapped = (void *)syscall(SYS_mmap, at, size, access, flags, file, offset);
    int saved = errno;
    if (mapped != MAP_FAILED && (flags & MAP_ANONYMOUS) && gains())
        madvise(mapped, size, MADV_HUGEPAGE);
    errno = saved;
    return mapped;
}

__attribute__((constructor)) static void start(void) {
    if (!gains()) return;
    /* The heap usually grows in steps far smaller than a huge page. Here it grows once, and is
     * never trimmed. Only the pages that are touched take memory. */
    int saved = errno;
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 1024 * MIB);
    mallopt(M_TOP_PAD, 512 * MIB);
    uintptr_t first = (uintptr_t)sbrk(0) & -PAGE;
    void *volatile growth = malloc(MIB);
    free(growth);
    madvise((void *)first, (uintptr_t)sbrk(0) - first, MADV_HUGEPAGE);
    mallopt(M_TOP_PAD, 2 * MIB);
    errno = saved;
}
