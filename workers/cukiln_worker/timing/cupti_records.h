// The little that the timer must know of CUPTI. It is declared here, and not taken from CUPTI's
// headers, because the timer uses whichever version a process has loaded. Each new version of the
// record adds its fields at the end. A test compares these offsets with the real headers.
#pragma once

#include <stdint.h>

enum { CONCURRENT_KERNEL = 10, FLUSH_FORCED = 1 };

struct kernel_record {
  uint32_t kind;
  uint8_t unread_1[2];
  uint16_t registers;
  uint8_t unread_2[8];
  uint64_t start, end;
  uint8_t unread_3[20];
  int32_t grid[3], block[3];
  int32_t static_shared, dynamic_shared;
  uint8_t unread_4[20];
  const char* name;
};
