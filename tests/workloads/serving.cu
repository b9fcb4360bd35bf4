// Three threads launch kernels and graphs until the file `stop` appears, and then check their sums.
// Each second it prints the kernels so far, the slowest round, the GPU's free memory and its own resident memory.
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "check.h"

__global__ void in_graph(unsigned long long* sum) { ++*sum; }
__global__ void by_itself(unsigned long long* sum) { ++*sum; }

static std::atomic<unsigned long long> total;
static std::atomic<long> slowest;
static std::atomic<bool> stopped, wrong;

static cudaGraphExec_t capture(cudaStream_t stream, unsigned long long* sum, int nodes) {
  cudaGraph_t graph;
  cudaGraphExec_t made;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  while (nodes--) in_graph<<<1, 1, 0, stream>>>(sum);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&made, graph, 0));
  CHECK(cudaGraphDestroy(graph));
  return made;
}

// With `renews`, it captures its graph anew every few seconds.
static void serve(int nodes, bool renews) {
  cudaStream_t stream;
  unsigned long long *sum, expected = 0, found;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CHECK(cudaMalloc(&sum, sizeof *sum));
  CHECK(cudaMemsetAsync(sum, 0, sizeof *sum, stream));
  cudaGraphExec_t graph = capture(stream, sum, nodes);
  for (int round = 1; !stopped; round++, expected += nodes + 8, total += nodes + 8) {
    if (renews && round % 20000 == 0) {
      CHECK(cudaGraphExecDestroy(graph));
      graph = capture(stream, sum, nodes);
    }
    const auto start = std::chrono::steady_clock::now();
    CHECK(cudaGraphLaunch(graph, stream));
    for (int count = 0; count < 8; count++) by_itself<<<1, 1, 0, stream>>>(sum);
    CHECK(cudaStreamSynchronize(stream));
    slowest = std::max<long>(slowest, (std::chrono::steady_clock::now() - start) / std::chrono::milliseconds(1));
  }
  CHECK(cudaMemcpy(&found, sum, sizeof found, cudaMemcpyDeviceToHost));
  if (found != expected) wrong = true;
}

int main() {
  CHECK(cudaFree(nullptr));
  std::thread threads[] = {std::thread(serve, 500, false), std::thread(serve, 100, false), std::thread(serve, 10, true)};
  for (int tenth = 1; access("stop", F_OK) && tenth < 3000; tenth++) {
    usleep(100000);
    if (tenth % 10) continue;
    size_t free, all;
    long pages = 0;
    CHECK(cudaMemGetInfo(&free, &all));
    FILE* sizes = fopen("/proc/self/statm", "r");
    if (fscanf(sizes, "%*d %ld", &pages) != 1 || fclose(sizes)) return 2;
    printf("%llu kernels, the slowest round %ld ms, %zu MiB free, %ld MiB resident\n", total.load(), slowest.exchange(0), free >> 20, pages >> 8);
    fflush(stdout);
  }
  stopped = true;
  for (auto& thread : threads) thread.join();
  puts(wrong ? "result WRONG" : "result ok");
  return wrong;
}
