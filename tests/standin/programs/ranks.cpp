// Each MPI rank has a device of its own, and meets the others in the middle of the range "step".
#include <cuda.h>
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>
#include <string>

int main() {
  int rank;
  CUcontext context;
  CUmodule module;
  CUfunction foo;
  CUdeviceptr cell;
  MPI_Init(nullptr, nullptr), MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  cuInit(0), cuDevicePrimaryCtxRetain(&context, rank), cuCtxSetCurrent(context), cuMemAlloc(&cell, 8);
  cuModuleLoad(&module, (std::string(getenv("STANDIN_FOLDER")) + "/kernels.so").c_str());
  cuModuleGetFunction(&foo, module, "foo");
  uint64_t amount = 1, total = 0;
  void* parameters[] = {&cell, &amount, &total};
  auto launch = [&] { cuLaunchKernel(foo, 1, 1, 1, 32, 1, 1, 0, nullptr, parameters, nullptr); };
  nvtxRangePushA("step");
  for (int count = 0; count <= rank; count++) launch();
  cuMemcpyDtoH(&amount, cell, 8), MPI_Allreduce(MPI_IN_PLACE, &amount, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  launch(), nvtxRangePop();
  cuMemcpyDtoH(&total, cell, 8), MPI_Finalize();
  puts(total == rank + 4u ? "result ok" : "result WRONG");
  return total != rank + 4u;
}
