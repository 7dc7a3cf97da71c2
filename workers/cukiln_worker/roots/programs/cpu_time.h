#include <stdint.h>
#include <sys/resource.h>

static inline uint64_t cpu_microseconds(const struct rusage *usage) {
    uint64_t seconds = usage->ru_utime.tv_sec + usage->ru_stime.tv_sec;
    return seconds * 1000000 + usage->ru_utime.tv_usec + usage->ru_stime.tv_usec;
}
