// A kernel of one thread launches a child of 128 threads. It never calls malloc. Compile with -rdc=true.
#include "check.h"

__global__ void child(int* total) { atomicAdd(total, 1); }

__global__ void parent(int* total) { child<<<1, 128>>>(total); }

int main() {
  int *total, result;
  CHECK(cudaMalloc(&total, sizeof result));
  CHECK(cudaMemset(total, 0, sizeof result));
  for (int i = 0; i < 4; i++) parent<<<1, 1>>>(total);
  CHECK(cudaMemcpy(&result, total, sizeof result, cudaMemcpyDeviceToHost));
  printf(result == 512 ? "result ok\n" : "result WRONG: %d\n", result);
  return result != 512;
}
