// Arguments that look like pointers to pinned memory and are something else. A replay that moves them
// gives the kernel a wrong address or a wrong index. Each case prints "result ok" if its four launches ran once.
//   arguments neighbour|stale|number|member
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "check.h"

constexpr int kLaunches = 4, kThreads = 128;
constexpr size_t kPinned = 2 << 20, kFar = kPinned / sizeof(int) - 1;

// Laid out as PyTorch's multi_tensor_apply passes its tensors: one struct, filled only as far as it is used.
struct Table {
  int* totals[2];
  unsigned char block_to_total[8];
};

__global__ void add(int* start, size_t index) { atomicAdd(start + index, 1); }
__global__ void add_listed(Table table, unsigned expected) {
  unsigned live;
  memcpy(&live, table.block_to_total, sizeof live);
  if (live != expected) __trap();
  atomicAdd(table.totals[0], 1);
}
__global__ void add_keyed(int* total, uint64_t key, uint64_t inverse) {
  if (key != ~inverse) __trap();
  atomicAdd(total, 1);
}

// The driver hands out pinned and device memory from one address range, so they can lie end to end.
int* device_memory_after_pinned() {
  for (int tries = 0; tries < 64; tries++) {
    char *pinned, *device;
    CHECK(cudaHostAlloc(&pinned, kPinned, cudaHostAllocDefault));
    CHECK(cudaMalloc(&device, kPinned));
    static std::vector<char*> ends, starts;
    ends.push_back(pinned + kPinned), starts.push_back(device);
    for (char* end : ends)
      for (char* start : starts)
        if (start == end) return (int*)start;
  }
  fprintf(stderr, "no device allocation began where a pinned one ended\n");
  exit(2);
}

int main(int argc, char** argv) {
  const std::string name = argc == 2 ? argv[1] : "";
  int *total, *pinned;
  CHECK(cudaHostAlloc(&pinned, kPinned, cudaHostAllocMapped));
  if (name == "neighbour") total = device_memory_after_pinned() + kFar;
  else if (name == "member") total = pinned;
  else if (name == "stale" || name == "number") CHECK(cudaMalloc(&total, sizeof(int)));
  else return fprintf(stderr, "usage: arguments neighbour|stale|number|member\n"), 2;
  CHECK(cudaMemset(total, 0, sizeof(int)));

  Table table{{total}};
  unsigned live = 0;
  // What an earlier call left on the stack. The low bytes are in use again, and the high ones are not.
  if (name == "stale") memcpy(table.block_to_total, &pinned, 8), memcpy(&live, &pinned, 4);
  for (int launch = 0; launch < kLaunches; launch++) {
    if (name == "neighbour") add<<<1, kThreads>>>(total - kFar, kFar);
    else if (name == "number") add_keyed<<<1, kThreads>>>(total, uint64_t(pinned), ~uint64_t(pinned));
    else add_listed<<<1, kThreads>>>(table, live);
  }
  int counted;
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpy(&counted, total, sizeof counted, cudaMemcpyDefault));
  puts(counted == kLaunches * kThreads ? "result ok" : "result WRONG");
  return counted != kLaunches * kThreads;
}
