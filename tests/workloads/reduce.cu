// A CUB reduction, for the source view of library templates.
#include <cub/device/device_reduce.cuh>

#include "check.h"

int main() {
  constexpr int kCount = 1 << 22;
  int *values, *sum, result;
  void* scratch = nullptr;
  size_t bytes;
  CHECK(cudaMalloc(&values, kCount * sizeof(int)));
  CHECK(cudaMalloc(&sum, sizeof(int)));
  CHECK(cudaMemset(values, 0xff, kCount * sizeof(int)));
  CHECK(cub::DeviceReduce::Sum(scratch, bytes, values, sum, kCount));
  CHECK(cudaMalloc(&scratch, bytes));
  CHECK(cub::DeviceReduce::Sum(scratch, bytes, values, sum, kCount));
  CHECK(cudaMemcpy(&result, sum, sizeof result, cudaMemcpyDeviceToHost));
  puts(result == -kCount ? "result ok" : "result WRONG");
  return result != -kCount;
}
