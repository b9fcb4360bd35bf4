// A library that calls the driver from its constructor, and so while the loader's lock is held.
#include <cuda.h>
#include <unistd.h>

__attribute__((constructor)) static void allocate() {
  CUdeviceptr cell;
  for (int round = 0; round < 300; round++) cuMemAlloc(&cell, 8), usleep(1000);
}
