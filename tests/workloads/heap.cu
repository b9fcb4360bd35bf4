// Counts in the device heap, which no snapshot covers, after a kernel that does not use it.
#include "check.h"

__global__ void add(int** total, int* result) {
  if (threadIdx.x == 0 && !*total) *total = (int*)malloc(sizeof(int)), **total = 0;
  __syncthreads();
  atomicMax(result, atomicAdd(*total, 1) + 1);
}

__global__ void before() {}

int main() {
  int **total, result;
  CHECK(cudaMalloc(&total, 16));
  CHECK(cudaMemset(total, 0, 16));
  before<<<1, 128>>>();
  for (int i = 0; i < 4; i++) add<<<1, 128>>>(total, (int*)(total + 1));
  CHECK(cudaMemcpy(&result, total + 1, sizeof result, cudaMemcpyDeviceToHost));
  printf(result == 512 ? "result ok\n" : "result WRONG: %d\n", result);
  return result != 512;
}
