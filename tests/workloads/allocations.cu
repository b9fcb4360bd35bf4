// Makes 20,000 small allocations, each with a memset, between ten launches.
#include "check.h"

__global__ void add(int* total) { atomicAdd(total, 1); }

int main() {
  int *total, *other, result;
  CHECK(cudaMalloc(&total, sizeof result));
  CHECK(cudaMemset(total, 0, sizeof result));
  for (int launch = 0; launch < 10; launch++) {
    for (int i = 0; i < 2000; i++) {
      CHECK(cudaMalloc(&other, 4096));
      CHECK(cudaMemset(other, i, 4096));
    }
    add<<<1, 128>>>(total);
  }
  CHECK(cudaMemcpy(&result, total, sizeof result, cudaMemcpyDeviceToHost));
  printf(result == 1280 ? "result ok\n" : "result WRONG: %d\n", result);
  return result != 1280;
}
