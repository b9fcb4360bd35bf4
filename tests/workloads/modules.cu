// Loads and unloads modules as an autotuner does. Each has a kernel named "step", which runs once
// on 128 threads; that of round R does R + 1 fused multiply-adds in each thread.
//   modules module|library ROUNDS KEPT
// KEPT is how many modules stay loaded after a round.
#include <cuda.h>

#include <deque>
#include <string>

#include "check.h"

constexpr int kThreads = 128;

std::string code(int round) {
  std::string text =
      ".version 7.0\n.target sm_70\n.address_size 64\n"
      ".visible .entry step(.param .u64 values, .param .f32 one) {\n"
      ".reg .u64 base, place;\n.reg .u32 thread;\n.reg .f32 value, unit;\n"
      "ld.param.u64 base, [values];\nld.param.f32 unit, [one];\nmov.u32 thread, %tid.x;\n"
      "mad.wide.u32 place, thread, 4, base;\nld.global.f32 value, [place];\n";
  for (int i = 0; i <= round; i++) text += "fma.rn.f32 value, value, unit, unit;\n";
  return text + "st.global.f32 [place], value;\nret;\n}\n";
}

int main(int count, char** words) {
  if (count != 4) return 2;
  const bool library = std::string(words[1]) == "library";
  const int rounds = atoi(words[2]);
  const size_t kept = atoi(words[3]);
  CUcontext context;
  CUdeviceptr values;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuMemAlloc(&values, kThreads * sizeof(float)));
  CHECK(cuMemsetD32(values, 0, kThreads));
  std::deque<void*> loaded;
  for (int round = 0; round < rounds; round++) {
    const std::string text = code(round);
    void *owner, *kernel;
    if (library) {
      CHECK(cuLibraryLoadData((CUlibrary*)&owner, text.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
      CHECK(cuLibraryGetKernel((CUkernel*)&kernel, (CUlibrary)owner, "step"));
    } else {
      CHECK(cuModuleLoadData((CUmodule*)&owner, text.c_str()));
      CHECK(cuModuleGetFunction((CUfunction*)&kernel, (CUmodule)owner, "step"));
    }
    float one = 1;
    void* arguments[] = {&values, &one};
    CHECK(cuLaunchKernel((CUfunction)kernel, 1, 1, 1, kThreads, 1, 1, 0, nullptr, arguments, nullptr));
    CHECK(cuCtxSynchronize());
    for (loaded.push_back(owner); loaded.size() > kept; loaded.pop_front()) {
      CHECK(library ? cuLibraryUnload((CUlibrary)loaded.front()) : cuModuleUnload((CUmodule)loaded.front()));
    }
  }
  float value;
  CHECK(cuMemcpyDtoH(&value, values, sizeof value));
  const bool right = value == rounds * (rounds + 1) / 2;
  puts(right ? "result ok" : "result WRONG");
  return !right;
}
