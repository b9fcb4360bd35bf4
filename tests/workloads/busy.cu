// Keeps the GPU busy for a while with launches of one kernel.
//   busy SECONDS MIB
#include <chrono>

#include "check.h"

__global__ void increment(float* values) { values[blockIdx.x * (size_t)blockDim.x + threadIdx.x] += 1; }

int main(int argc, char** argv) {
  if (argc != 3) return fprintf(stderr, "usage: busy SECONDS MIB\n"), 2;
  const size_t count = atol(argv[2]) << 18;
  float* values;
  CHECK(cudaMalloc(&values, count * sizeof(float)));
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(atof(argv[1]));
  do {
    for (int launch = 0; launch < 20; launch++) increment<<<count / 256, 256>>>(values);
    CHECK(cudaDeviceSynchronize());
  } while (std::chrono::steady_clock::now() < end);
  puts("result ok");
}
