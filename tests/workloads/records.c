// Writes activity records as CUPTI's header lays them out, each padded to 256 bytes.
#include <cupti_activity.h>
#include <stdio.h>
#include <string.h>

#define WRITE(type, ...)                     \
  do {                                       \
    char bytes[256] = {0};                   \
    type record = {__VA_ARGS__};             \
    memcpy(bytes, &record, sizeof record);   \
    fwrite(bytes, sizeof bytes, 1, stdout);  \
  } while (0)

#define UNIFIED(counter, ...)                                                                        \
  WRITE(CUpti_ActivityUnifiedMemoryCounter3, .kind = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER,     \
        .counterKind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_##counter, __VA_ARGS__)

int main(void) {
  WRITE(CUpti_ActivityKernel10, .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .start = 1000, .end = 2000,
        .name = (const char*)77, .gridZ = 3, .blockX = 64, .clusterX = 2, .dynamicSharedMemory = 512);
  WRITE(CUpti_ActivityMemcpy6, .kind = CUPTI_ACTIVITY_KIND_MEMCPY, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH,
        .bytes = 64, .start = 3000, .end = 3500);
  WRITE(CUpti_ActivityAPI, .kind = CUPTI_ACTIVITY_KIND_DRIVER, .cbid = 307, .start = 900, .end = 950);
  UNIFIED(GPU_PAGE_FAULT, .value = 3, .start = 1100, .end = 1200, .address = 0x101000,
          .flags = CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_WRITE);
  UNIFIED(BYTES_TRANSFER_HTOD, .value = 8192, .start = 1150, .end = 1190, .address = 0x100000,
          .flags = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_COHERENCE);
  UNIFIED(CPU_PAGE_FAULT_COUNT, .value = 0x401000, .start = 2500, .address = 0x102000);
  UNIFIED(BYTES_TRANSFER_DTOH, .value = 4096, .start = 2600, .end = 2700, .address = 0x102000,
          .flags = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_PREFETCH);
}
