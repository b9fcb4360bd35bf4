// The machinery behind each function of the stand-in libcuda.
#pragma once
#include <cupti.h>

#include <condition_variable>
#include <deque>
#include <thread>

#include "standin.h"

struct CUgraphNode_st {
  CUgraphNodeType type;
  CUDA_KERNEL_NODE_PARAMS kernel;
  u64 arguments[5];
  void* pointers[3];
  CUDA_HOST_NODE_PARAMS host;
  CUgraph body;
  std::map<int, CUkernelNodeAttrValue> attributes;
  std::vector<CUgraphNode> after;
};
struct CUgraph_st { std::vector<CUgraphNode> nodes; };

// Runs its work in order, on a thread of its own.
struct CUstream_st {
  unsigned id;
  CUcontext context;
  CUgraph capture = nullptr;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> queue;
  std::atomic<u64> submitted{0}, done{0};
  void add(std::function<void()> work);
  void wait(u64 until);
};

extern thread_local unsigned correlation;
extern std::atomic<int> fault;
CUcontext current();
CUstream resolve(CUstream);
void begin_capture(CUstream, CUgraph);
CUgraphNode add_kernel(CUgraph, CUfunction, unsigned grid, unsigned block, const u64* arguments);
void run_kernel(CUfunction, unsigned grid, unsigned block, const u64* arguments, unsigned cluster, CUstream, unsigned call);
int intercepted(unsigned id, const char* name, const void* parameters, const std::function<int()>& body);

#define UNPACK(...) __VA_ARGS__
// Defines a driver function that fires CUPTI's callbacks around its body.
#define API_AS(name, id, parameters, ...)                                             \
  static int body_##name(UNPACK parameters);                                          \
  static bool named_##name = (call_names()[id] = #name);                              \
  extern "C" CUresult name(UNPACK parameters) {                                       \
    name##_params packed{__VA_ARGS__};                                                \
    return CUresult(intercepted(id, #name, &packed, [&] { return body_##name(__VA_ARGS__); })); \
  }                                                                                   \
  static int body_##name(UNPACK parameters)
#define API(name, ...) API_AS(name, CUPTI_DRIVER_TRACE_CBID_##name, __VA_ARGS__)
// Defines one that no tool needs to see.
#define QUIET(name, parameters, body) \
  extern "C" CUresult name parameters { return CUresult([&]() -> int { body; return 0; }()); }
