// Small programs for the stand-in driver. Each prints "result ok" only if its work was done exactly once.
//   app CASE [NUMBER]
#include <cuda.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <map>
#include <random>
#include <string>
#include <thread>
#include <vector>

using u64 = uint64_t;
extern "C" CUresult cuProfilerStart(), cuProfilerStop();
extern "C" CUgraph standin_add_loop(CUgraph);
extern "C" void standin_fatal_error();
extern "C" int standin_unknown_call(CUdeviceptr);
extern "C" CUresult cuStreamBeginRecaptureToGraph(CUstream, CUgraph);

static CUcontext context;
static CUmodule module;
static CUdeviceptr cells;
static u64 number;
static const std::string folder = getenv("STANDIN_FOLDER");

static void start(int device = 0) {
  cuInit(0), cuDevicePrimaryCtxRetain(&context, device), cuCtxSetCurrent(context);
  cuModuleLoad(&module, (folder + "/kernels.so").c_str()), cuMemAlloc(&cells, 64);
}

static CUfunction kernel(const std::string& name) {
  static thread_local std::map<std::pair<CUmodule, std::string>, CUfunction> known;
  CUfunction& function = known[{module, name}];
  if (!function) cuModuleGetFunction(&function, module, name.c_str());
  return function;
}

static void launch(const char* name, u64 a = cells, u64 b = 1, u64 c = 0, CUstream stream = nullptr, unsigned grid = 2) {
  u64 words[] = {a, b, c};
  void* parameters[] = {words, words + 1, words + 2};
  cuLaunchKernel(kernel(name), grid, 1, 1, 32, 1, 1, 0, stream, parameters, nullptr);
}

static u64 value(CUdeviceptr cell = cells) {
  u64 value = -1;
  return cuCtxSynchronize(), cuMemcpyDtoH(&value, cell, 8), value;
}

static void repeat(u64 count, const char* name = "foo", u64 cell = cells) {
  while (count--) launch(name, cell);
}

static CUstream stream() {
  CUstream made;
  return cuStreamCreate(&made, CU_STREAM_NON_BLOCKING), made;
}

static u64* mapped() {
  void* made;
  return cuMemHostAlloc(&made, 64, CU_MEMHOSTALLOC_DEVICEMAP), (u64*)made;
}

static CUgraph captured(const char* name, u64 amount = 1) {
  CUstream own = stream();
  CUgraph graph;
  cuStreamBeginCapture(own, CU_STREAM_CAPTURE_MODE_GLOBAL);
  launch(name, cells, amount, 0, own), launch(name, cells, amount, 0, own);
  return cuStreamEndCapture(own, &graph), graph;
}

static CUgraphExec instantiated(CUgraph graph) {
  CUgraphExec made;
  return cuGraphInstantiate(&made, graph, 0), made;
}

static std::vector<CUgraphNode> nodes(CUgraph graph) {
  std::vector<CUgraphNode> all(2);
  size_t count;
  return cuGraphGetNodes(graph, all.data(), &count), all;
}

static void allow(CUdeviceptr address, int device, int flags) {
  CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device}, CUmemAccess_flags(flags)};
  cuMemSetAccess(address, 4096, &access, 1);
}

static bool in_child(bool (*work)()) {
  int status;
  if (fork() == 0) start(), _exit(!work());
  return wait(&status), status == 0;
}

static void step() { launch("foo"), launch("spin_fma"), launch("count_threads"); }

// Holds the stream back until `launch` has returned. A timer lets go after five seconds, which is a failure.
static bool held(void (*hold)(u64* flag)) {
  u64* flag = mapped();
  launch("foo"), value();
  std::thread([=] { sleep(5), *flag = 1; }).detach();
  hold(flag), repeat(3);
  const bool rescued = __sync_lock_test_and_set(flag, 1);
  return value(), launch("foo"), value() == 5 && !rescued;
}

#define CASE(name) static bool name(); static bool listed_##name = (cases[#name] = name); static bool name()
static std::map<std::string, bool (*)()> cases;
#include "cases.h"
#include "mishaps.h"

int main(int count, char** words) {
  number = count > 2 ? atoll(words[2]) : 4;
  const std::string name = words[1];
  if (name.rfind("child", 0) != 0) start();
  const bool right = cases.at(name)();
  puts(right ? "result ok" : "result WRONG");
  return !right;
}
