// Further kinds of memory, launch and process. As in hazards.cu, each case runs a kernel of 128
// threads four times, and prints "result ok" only if the work was done exactly four times.
//   kinds CASE
#include <cooperative_groups.h>
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "check.h"

constexpr int kLaunches = 4, kThreads = 128, kTotal = kLaunches * kThreads;

__global__ void add(int* total) { atomicAdd(total, 1); }
__global__ void add_amount(int* total, int amount) { atomicAdd(total, amount); }
__global__ void add_from(int* total, const volatile int* amount) { atomicAdd(total, *amount); }
__global__ void add_indirect(int** total) { atomicAdd(*total, 1); }
__global__ void ncclDevKernel_Generic(int* total) { atomicAdd(total, 0); }
__global__ void add_surface(cudaSurfaceObject_t surface) {
  surf2Dwrite(surf2Dread<int>(surface, threadIdx.x * 4, 1) + 1, surface, threadIdx.x * 4, 1);
}
__global__ void add_in_cluster(int* total) {
  auto cluster = cooperative_groups::this_cluster();
  cluster.sync();
  atomicAdd(total, cluster.num_blocks() == 2);
}
__global__ void add_in_grid(int* total) {
  cooperative_groups::this_grid().sync();
  atomicAdd(total, 1);
}
__global__ void add_static(int* total) {
  static int calls;
  atomicMax(total, atomicAdd(&calls, 1) + 1);
}
// Leaves another value in memory each time that it runs.
__global__ void add_and_stamp(int* total, long long* stamp) {
  atomicAdd(total, 1);
  *stamp = clock64();
}

int* zeroed() {
  int* total;
  CHECK(cudaMalloc(&total, sizeof *total));
  CHECK(cudaMemset(total, 0, sizeof *total));
  CHECK(cudaDeviceSynchronize());
  return total;
}

int* mapped(int count) {
  int* values;
  CHECK(cudaHostAlloc(&values, count * sizeof(int), cudaHostAllocMapped));
  for (int i = 0; i < count; i++) values[i] = 0;
  return values;
}

int fetch(const int* total) {
  int value;
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpy(&value, total, sizeof value, cudaMemcpyDefault));
  return value;
}

template <class Launch> int repeat(int* total, Launch launch, int times = kLaunches) {
  for (int i = 0; i < times; i++) launch(total);
  return fetch(total);
}

void launch_add(int* total) { add<<<1, kThreads>>>(total); }

int pitched() {
  char* rows;
  size_t pitch;
  CHECK(cudaMallocPitch(&rows, &pitch, 100, 5000));
  CHECK(cudaMemset2D(rows, pitch, 0, 100, 5000));
  return repeat((int*)(rows + 4999 * pitch + 96), launch_add);
}

int array() {
  const auto format = cudaCreateChannelDesc<int>();
  cudaResourceDesc resource{cudaResourceTypeArray};
  cudaSurfaceObject_t surface;
  std::vector<int> host(2 * kThreads);
  const size_t row = kThreads * sizeof(int);
  CHECK(cudaMallocArray(&resource.res.array.array, &format, kThreads, 2, cudaArraySurfaceLoadStore));
  CHECK(cudaMemcpy2DToArray(resource.res.array.array, 0, 0, host.data(), row, row, 2, cudaMemcpyHostToDevice));
  CHECK(cudaCreateSurfaceObject(&surface, &resource));
  for (int i = 0; i < kLaunches; i++) add_surface<<<1, kThreads>>>(surface);
  CHECK(cudaMemcpy2DFromArray(host.data(), row, resource.res.array.array, 0, 0, row, 2, cudaMemcpyDeviceToHost));
  int total = 0;
  for (int value : host) total += value;
  return total;
}

int registered() {
  int* page = (int*)aligned_alloc(4096, 4096);
  int* total;
  *page = 0;
  CHECK(cudaHostRegister(page, 4096, cudaHostRegisterMapped));
  CHECK(cudaHostGetDevicePointer(&total, page, 0));
  return repeat(total, launch_add);
}

// The host changes a kernel's input between launches, and another thread counts in the same
// allocation all the while. Neither makes a driver call for that.
int hostwrites() {
  volatile int* shared = mapped(2);
  std::atomic<bool> done(false);
  int beats = 0;
  std::thread heart([&] {
    for (; !done; beats++, usleep(200)) shared[1] = shared[1] + 1;
  });
  int* total = zeroed();
  for (int amount : {3, -2, 5, -2}) {
    shared[0] = amount;
    add_from<<<1, kThreads>>>(total, shared);
    while (cudaStreamQuery(0) == cudaErrorNotReady) continue;
  }
  const int result = fetch(total);
  done = true;
  heart.join();
  return shared[1] == beats ? result : -1;
}

int hostindirect() {
  int *total = mapped(1), **pointer;
  CHECK(cudaMalloc(&pointer, sizeof total));
  CHECK(cudaMemcpy(pointer, &total, sizeof total, cudaMemcpyHostToDevice));
  return repeat(total, [&](int*) { add_indirect<<<1, kThreads>>>(pointer); });
}

// Memory is allocated, set, copied and uploaded between the launches.
int transfers() {
  int* total = zeroed();
  return repeat(total, [](int* total) {
    int *copy, *amount, one = 1;
    CHECK(cudaMalloc(&copy, 4 << 20));
    CHECK(cudaMallocAsync(&amount, sizeof one, 0));
    CHECK(cudaMemsetAsync(copy, 7, 4 << 20));
    CHECK(cudaMemcpyAsync(copy, total, sizeof one, cudaMemcpyDeviceToDevice));
    CHECK(cudaMemcpy(amount, &one, sizeof one, cudaMemcpyHostToDevice));
    add_from<<<1, kThreads>>>(copy, amount);
    CHECK(cudaMemcpyAsync(total, copy, sizeof one, cudaMemcpyDeviceToDevice));
  });
}

int cluster() {
  cudaLaunchAttribute attribute{cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {2, 1, 1};
  const cudaLaunchConfig_t config{dim3(2), dim3(kThreads / 2), 0, 0, &attribute, 1};
  return repeat(zeroed(), [&](int* total) { CHECK(cudaLaunchKernelEx(&config, add_in_cluster, total)); });
}

int cooperative() {
  return repeat(zeroed(), [](int* total) {
    void* arguments[] = {&total};
    CHECK(cudaLaunchCooperativeKernel((void*)add_in_grid, 2, kThreads / 2, arguments));
  });
}

extern "C" CUresult cuLaunchKernel_ptsz(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                                        unsigned, CUstream, void**, void**);

// Each thread launches into its own default stream.
int threads() {
  int* total = zeroed();
  CUfunction function;
  CHECK(cudaGetFuncBySymbol(&function, (void*)add));
  std::vector<std::thread> workers;
  for (int i = 0; i < kLaunches; i++)
    workers.emplace_back([&] {
      void* arguments[] = {&total};
      CHECK(cudaSetDevice(0));
      CHECK(cuLaunchKernel_ptsz(function, 1, 1, 1, kThreads, 1, 1, 0, nullptr, arguments, nullptr));
      CHECK(cudaStreamSynchronize(cudaStreamPerThread));
    });
  for (auto& worker : workers) worker.join();
  return fetch(total);
}

int contexts() {
  CHECK(cuInit(0));
  CUcontext context[2];
  int *total[2], sum = 0;
  for (int i = 0; i < 2; i++) {
    CHECK(cuCtxCreate(&context[i], nullptr, 0, 0));
    total[i] = zeroed();
  }
  for (int i : {0, 1, 1, 0}) {
    CHECK(cuCtxSetCurrent(context[i]));
    launch_add(total[i]);
  }
  for (int i = 0; i < 2; i++) {
    CHECK(cuCtxSetCurrent(context[i]));
    sum += fetch(total[i]);
    CHECK(cuCtxDestroy(context[i]));
  }
  return sum;
}

int reset() {
  const int first = repeat(zeroed(), launch_add, 2);
  CHECK(cudaDeviceReset());
  return first + repeat(zeroed(), launch_add, 2);
}

// A graph of one kernel node, built by hand.
struct Graph {
  int* total;
  int amount;
  void* arguments[2] = {&total, &amount};
  cudaKernelNodeParams parameters{(void*)add_amount, dim3(1), dim3(kThreads), 0, arguments};
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphExec_t executable;

  Graph(int* total, int amount) : total(total), amount(amount) {
    CHECK(cudaGraphCreate(&graph, 0));
    CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters));
  }
  void instantiate() { CHECK(cudaGraphInstantiate(&executable, graph)); }
  void launch() { CHECK(cudaGraphLaunch(executable, 0)); }
};

// A replay that missed an update would leave another total, and be marked as differing.
int graphupdate() {
  int* total = zeroed();
  Graph graph(total, 7), other(total, -4);
  graph.instantiate();
  graph.launch();
  graph.amount = 5;
  CHECK(cudaGraphExecKernelNodeSetParams(graph.executable, graph.node, &graph.parameters));
  graph.launch();
  CHECK(cudaGraphNodeSetEnabled(graph.executable, graph.node, 0));
  graph.launch();
  CHECK(cudaGraphNodeSetEnabled(graph.executable, graph.node, 1));
  cudaGraphExecUpdateResultInfo result;
  CHECK(cudaGraphExecUpdate(graph.executable, other.graph, &result));
  graph.launch();
  graph.launch();
  return fetch(total);
}

int graphchild() {
  int *total = zeroed(), *spare = zeroed();
  Graph outer(total, 1), inner(total, 1);
  cudaGraphNode_t child, copy, clear;
  const cudaMemsetParams fill{spare, 0, 0, 4, 1, 1};
  CHECK(cudaGraphAddChildGraphNode(&child, outer.graph, &outer.node, 1, inner.graph));
  CHECK(cudaGraphAddMemsetNode(&clear, outer.graph, &child, 1, &fill));
  CHECK(cudaGraphAddMemcpyNode1D(&copy, outer.graph, &clear, 1, spare, total, 4, cudaMemcpyDeviceToDevice));
  outer.instantiate();
  return repeat(spare, [&](int*) { outer.launch(); }, 2);
}

int graphhost() {
  static int calls;
  Graph graph(zeroed(), 1);
  cudaGraphNode_t node;
  const cudaHostNodeParams count{[](void*) { calls++; }};
  CHECK(cudaGraphAddHostNode(&node, graph.graph, &graph.node, 1, &count));
  graph.instantiate();
  const int total = repeat(graph.total, [&](int*) { graph.launch(); });
  return calls == kLaunches ? total : -1;
}

int race() {
  long long* stamp;
  CHECK(cudaMalloc(&stamp, sizeof *stamp));
  return repeat(zeroed(), [&](int* total) { add_and_stamp<<<1, kThreads>>>(total, stamp); });
}

// Two workers want the GPU at once, and end with _exit.
int workers() {
  for (int i = 0; i < 2; i++)
    if (!fork()) _exit(repeat(zeroed(), [](int* total) { launch_add(total), fetch(total); }, 2) != kTotal / 2);
  int status, failures = 0;
  while (wait(&status) > 0) failures += status != 0;
  return failures ? -1 : kTotal;
}

// Launches 0 and 1 lie in a push/pop range, and 1 and 2 in a start/end range.
int ranges() {
  int* total = zeroed();
  nvtxRangePushA("pushed");
  launch_add(total);
  const auto range = nvtxRangeStartA("started");
  std::thread(launch_add, total).join();
  nvtxRangePop();
  launch_add(total);
  nvtxRangeEnd(range);
  launch_add(total);
  return fetch(total);
}

// Three uploads of 1 MiB, two downloads of 4 KiB, one copy of 64 KiB and five memsets of 512 bytes.
int copies() {
  char* device;
  std::vector<char> host(1 << 20);
  CHECK(cudaMalloc(&device, 2 << 20));
  for (int i = 0; i < 3; i++) CHECK(cudaMemcpy(device, host.data(), 1 << 20, cudaMemcpyHostToDevice));
  CHECK(cudaMemcpy(device + (1 << 20), device, 64 << 10, cudaMemcpyDeviceToDevice));
  for (int i = 0; i < 5; i++) CHECK(cudaMemset(device, 0, 512));
  for (int i = 0; i < kLaunches; i++) launch_add((int*)device);
  for (int i = 0; i < 2; i++) CHECK(cudaMemcpy(host.data(), device, 4 << 10, cudaMemcpyDeviceToHost));
  return *(int*)host.data();
}

__global__ void add_loaded(const int* zeros, int* total) {
  const int loaded = zeros[blockIdx.x * kThreads + threadIdx.x];
  if (blockIdx.x == 0 || loaded) atomicAdd(total, 1);
}

// The range "loads" has launches that each read 512 KiB.
int loads() {
  int *total = zeroed(), *zeros;
  CHECK(cudaMalloc(&zeros, 1024 * kThreads * sizeof(int)));
  CHECK(cudaMemset(zeros, 0, 1024 * kThreads * sizeof(int)));
  nvtxRangePushA("loads");
  for (int i = 0; i < kLaunches; i++) add_loaded<<<1024, kThreads>>>(zeros, total);
  nvtxRangePop();
  return fetch(total);
}

// Ends as a worker of a Python pool does, after ten launches that it has waited for.
int terminated() {
  repeat(zeroed(), [](int* total) { launch_add(total), fetch(total); }, 10);
  raise(SIGTERM), sleep(10);
  return 0;
}

// Returns from main with its launches still queued, so only their rows can be checked.
int unwaited() {
  int* total = zeroed();
  for (int i = 0; i < kLaunches; i++) launch_add(total);
  return kTotal;
}

// Only the opt-in test runs this: the GPU and the CPU take turns at one managed page.
int managed() {
  int* total;
  CHECK(cudaMallocManaged(&total, sizeof *total));
  *total = 0;
  for (int i = 0; i < kLaunches; i++) {
    launch_add(total);
    CHECK(cudaDeviceSynchronize());
    if (*total != (i + 1) * kThreads) return -1;
  }
  return *total;
}

int main(int argc, char** argv) {
  const std::map<std::string, int (*)()> cases = {
      {"pitched", pitched}, {"array", array}, {"registered", registered}, {"hostwrites", hostwrites},
      {"hostindirect", hostindirect}, {"transfers", transfers}, {"cluster", cluster},
      {"cooperative", cooperative}, {"threads", threads}, {"contexts", contexts}, {"reset", reset},
      {"graphupdate", graphupdate}, {"graphchild", graphchild}, {"graphhost", graphhost}, {"race", race},
      {"workers", workers}, {"ranges", ranges}, {"copies", copies}, {"unwaited", unwaited}, {"managed", managed},
      {"loads", loads}, {"terminated", terminated},
      {"static", [] { return repeat(zeroed(), [](int* total) { add_static<<<1, kThreads>>>(total); }); }},
      {"waits", [] { return repeat(zeroed(), [](int* total) { launch_add(total), fetch(total); }, 25 * kLaunches) / 25; }},
      {"collective", [] { return repeat(zeroed(), [](int* total) { launch_add(total), ncclDevKernel_Generic<<<1, 1>>>(total); }); }},
      {"exit", [] { return printf("result %s\n", repeat(zeroed(), launch_add) == kTotal ? "ok" : "WRONG"), fflush(stdout), _exit(0), 0; }},
  };
  const auto found = cases.find(argc == 2 ? argv[1] : "");
  if (found == cases.end()) {
    for (const auto& entry : cases) fprintf(stderr, "%s\n", entry.first.c_str());
    return 2;
  }
  const int total = found->second();
  printf(total == kTotal ? "result ok\n" : "result WRONG: %d\n", total);
  return total != kTotal;
}
