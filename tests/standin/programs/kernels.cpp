// The module that the test programs load. Each kernel takes three words.
#include <unistd.h>

#include <csignal>
#include <cstdint>

using u64 = uint64_t;
extern "C" {
void standin_fault();
unsigned standin_setting();
__attribute__((section(".nv.global"))) u64 variable;

// The stand-in gives these three the counters that were recorded for `loop`, and any other the third's.
void foo(u64* cell, u64 amount) { *cell += amount; }
void spin_fma(u64* cell) { cell[1] = 1; }
void count_threads(u64* cell) { cell[2]++; }

void add_variable(u64* cell) { *cell = ++variable; }
void add_indirect(u64** cell) { ++**cell; }
void add_setting(u64* cell) { *cell += standin_setting(); }
void ncclDevKernel_Generic(u64* cell) { ++*cell; }
void ncclDevKernel_AllReduce(u64 milliseconds) { usleep(1000 * milliseconds); }
void stamp(u64* cell) { ++*cell, cell[1] = __builtin_ia32_rdtsc(); }
void fault() { standin_fault(); }
void die() { kill(getpid(), SIGKILL); }
void linger(u64*, u64 milliseconds) { usleep(1000 * milliseconds); }
void hang() { sleep(100); }
void product() { usleep(1000); }
// These make up the steps of `loops.py`.
#define STAGE(name) void name(u64*, u64 microseconds) { usleep(microseconds); }
STAGE(stage_a) STAGE(stage_b) STAGE(stage_c) STAGE(stage_d) STAGE(stage_once)
void preempted(u64* cell) { usleep(3000), ++*cell; }

// These fault if a replay has changed their second word. Their third is its inverse.
void checked(u64* cell, u64 word, u64 inverse) { word == ~inverse ? void(++*cell) : standin_fault(); }
void checked_struct(u64* cell, u64 word, u64 inverse) { checked(cell, word, inverse); }
void _Z14checked_numberPmmm(u64* cell, u64 word, u64 inverse) { checked(cell, word, inverse); }

// Faults in its `run`th run, which may be a replay.
void fault_once(u64* cell, u64 run) {
  static u64 runs;
  ++runs == run ? standin_fault() : void(++*cell);
}

// Counts only if the other flag is raised within a second.
void meet(u64* cells, u64 own, u64 other) {
  volatile u64* flags = cells;
  flags[own] = 1;
  for (int tries = 0; tries < 1000 && !flags[other]; tries++) usleep(1000);
  if (flags[other]) __sync_fetch_and_add(cells, 1);
}

void wait_for_host(volatile u64* flag) {
  while (!*flag) usleep(100);
}
}
