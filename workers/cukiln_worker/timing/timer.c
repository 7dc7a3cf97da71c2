// Times every kernel launch of an unchanged program. The CUDA driver loads this library into each
// process that has CUDA_INJECTION64_PATH set, and CUPTI hands it a record of each launch.
//
// Each process writes one file in TIMES, with two kinds of line:
//   K SYMBOL                      the next kernel number, counted from 0, stands for this symbol
//   NUMBER GRID BLOCK SHARED REGISTERS START NANOSECONDS       a launch; GRID and BLOCK are XxYxZ
#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cupti_records.h"

enum { BUFFER_BYTES = 1 << 20 };

static int (*next_record)(uint8_t* buffer, size_t valid, struct kernel_record** record);
static int (*flush_all)(uint32_t flags);

static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;
static FILE* times;
static long launches;

struct kernel {
  const char* symbol;
  int number;
};

static int by_symbol(const void* a, const void* b) {
  return strcmp(((const struct kernel*)a)->symbol, ((const struct kernel*)b)->symbol);
}

// A symbol can be kilobytes long, so it is written only once.
static int number_of(const char* symbol) {
  static void* known;
  static int count;
  struct kernel** found = tfind(&(struct kernel){symbol, 0}, &known, by_symbol);
  if (found) return (*found)->number;
  struct kernel* added = malloc(sizeof *added);
  if (!added || !(added->symbol = strdup(symbol))) abort();
  added->number = count;
  if (!tsearch(added, &known, by_symbol)) abort();
  fprintf(times, "K %s\n", symbol);
  return count++;
}

static void give_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = malloc(BUFFER_BYTES);
  *size = *buffer ? BUFFER_BYTES : 0;
  *most_records = 0;
}

static void take_buffer(void* context, uint32_t stream, uint8_t* buffer, size_t size, size_t valid) {
  (void)context, (void)stream, (void)size;
  pthread_mutex_lock(&writing);
  for (struct kernel_record* r = NULL; next_record(buffer, valid, &r) == 0;) {
    // A kernel that was still running when the process ended has no end.
    if (r->kind != CONCURRENT_KERNEL || !r->start || r->end <= r->start || !r->name) continue;
    if (++launches > MOST_LAUNCHES) break;
    const int number = number_of(r->name);
    fprintf(times, "%d %dx%dx%d %dx%dx%d %d %d %" PRIu64 " %" PRIu64 "\n", number, r->grid[0],
            r->grid[1], r->grid[2], r->block[0], r->block[1], r->block[2], r->dynamic_shared,
            r->registers, r->start, r->end - r->start);
  }
  // At once, so that a forked child has nothing of ours to write a second time.
  fflush(times);
  pthread_mutex_unlock(&writing);
  free(buffer);
}

static void finish(void) { flush_all(FLUSH_FORCED); }

// Two copies of CUPTI cannot work in one process, and torch has loaded its own by now.
static void* open_cupti(void) {
  for (int major = 11; major < 20; ++major) {
    char name[32];
    snprintf(name, sizeof name, "libcupti.so.%d", major);
    void* loaded = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
    if (loaded) return loaded;
  }
  // CUPTI needs it, and a bare sandbox has none.
  if (!dlopen("libgcc_s.so.1", RTLD_NOW)) dlopen(LIBRARIES "/libgcc_s.so.1", RTLD_NOW);
  return dlopen(LIBRARIES "/libcupti.so", RTLD_NOW);
}

static int refuse(const char* reason, const char* detail) {
  fprintf(stderr, "cukiln cannot time this process: %s: %s\n", reason, detail ? detail : "unknown");
  return 1;
}

// The driver calls this as CUDA starts. The program goes on whatever it returns.
int InitializeInjection(void) {
  if (times) return 1;
  void* cupti = open_cupti();
  if (!cupti) return refuse("CUPTI does not load", dlerror());
  int (*subscribe)(void*, void*) = dlsym(cupti, "cuptiActivityRegisterCallbacks");
  int (*enable)(int) = dlsym(cupti, "cuptiActivityEnable");
  int (*describe)(int, const char**) = dlsym(cupti, "cuptiGetResultString");
  next_record = dlsym(cupti, "cuptiActivityGetNextRecord");
  flush_all = dlsym(cupti, "cuptiActivityFlushAll");
  if (!(subscribe && enable && describe && next_record && flush_all)) {
    return refuse("CUPTI lacks a function", dlerror());
  }
  char path[] = TIMES "/launches-XXXXXX";
  const int file = mkostemp(path, O_CLOEXEC);
  if (file < 0 || !(times = fdopen(file, "w"))) return refuse("it cannot write", path);
  int status = subscribe(give_buffer, take_buffer);
  if (!status) status = enable(CONCURRENT_KERNEL);
  if (status) {
    const char* said = NULL;
    describe(status, &said);
    return refuse("CUPTI refuses", said);
  }
  atexit(finish);
  return 1;
}
