// The stand-in NVML. Each line of the test's file `gpu-processes` is a process's ID and how busy it is.
#include <cstdint>
#include <cstdlib>
#include <fstream>

struct Process { unsigned pid; uint64_t memory; unsigned instances[2]; };
struct Utilisation { unsigned pid; uint64_t time; unsigned percent, other_engines[3]; };

template <class Fill> static int list(unsigned* count, Fill fill) {
  std::ifstream file(std::string(getenv("TMPDIR")) + "/../gpu-processes");
  *count = 0;
  for (unsigned pid, percent; file >> pid >> percent;) fill((*count)++, pid, percent);
  return 0;
}

extern "C" {
int nvmlInit_v2() { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { return *count = 1, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned, void**) { return 0; }

int nvmlDeviceGetComputeRunningProcesses_v3(void*, unsigned* count, Process* all) {
  return list(count, [&](unsigned index, unsigned pid, unsigned) { all[index] = {pid}; });
}

int nvmlDeviceGetProcessUtilization(void*, Utilisation* all, unsigned* count, uint64_t) {
  return list(count, [&](unsigned index, unsigned pid, unsigned percent) { all[index] = {pid, 0, percent}; });
}
}
