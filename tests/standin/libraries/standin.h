// What the stand-in libcuda and libcupti share. They keep device memory on the host and run kernels as
// host functions, so they show behaviour and never speed or counter values.
#pragma once
#include <cuda.h>
#include <sys/syscall.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

using u64 = uint64_t;

struct CUctx_st { int device; };
struct CUmod_st { void* library; unsigned id; };
struct CUfunc_st {
  std::string name;
  void (*code)(u64, u64, u64, u64, u64);
  CUmodule module;
  unsigned setting;  // its latest attribute or cache configuration, which its launches can read
};

// A kernel or a copy that has run.
struct Ran {
  CUfunction function;  // null for a copy
  unsigned grid, block, device, stream, correlation, copy_kind;
  u64 bytes, start, end;
};

// Set by libcupti.
struct Hooks {
  void (*call)(unsigned id, bool leaving, const void* parameters, int* result, unsigned correlation);
  void (*resource)(unsigned id, CUcontext, unsigned module, const std::string& cubin);
  // Returns whether the launch must be waited for. The function is null for a graph.
  bool (*launching)(CUfunction);
  void (*ran)(const Ran&);
  void (*fatal)();
  void (*node)(CUgraphNode, CUgraphNode original);
};

extern Hooks hooks;
// The graph's node that this thread runs, whose address is its ID.
extern thread_local u64 running_node;
extern std::atomic<u64> nodes_queued, nodes_ended;
std::map<unsigned, const char*>& call_names();
unsigned stream_id(CUstream);
void wait_for_device();
// The machine's number for a GPU of this process, by CUDA_VISIBLE_DEVICES.
int physical(int device);
u64 now();

// The code that STANDIN_FAIL=function=code[@call],... asks this call to return, or 0.
int planned_failure(const char* function);

// Ends the test: the agent did something that real hardware does not allow.
[[noreturn]] inline void broken(const char* rule) {
  fprintf(stderr, "stand-in: rule broken: %s\n", rule);
  abort();
}

// Never destroyed, because the agent still calls in from exit handlers.
template <class T> T& forever() { return *new T; }
