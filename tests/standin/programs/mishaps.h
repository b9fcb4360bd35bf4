// The cases of app.cpp that a profiler could harm, or lose launches of.

static void announce(const char* file) { fclose(fopen(file, "w")); }

static void await(const char* file) {
  while (access(file, F_OK)) usleep(2000);
}

static bool run_child(const char* words) { return fflush(stdout), system((folder + "/app " + words).c_str()) == 0; }

// As data loaders do, it forks a worker while it has the counters, and ends the worker only later.
CASE(forks_workers) {
  repeat(40), value();
  const pid_t worker = fork();
  if (worker == 0) nvtxRangePushA("in worker"), nvtxRangePop(), await("done"), _exit(0);
  for (int round = 0; round < 60; round++) step(), value(), usleep(2000);
  const bool right = run_child("loop 40 > /dev/null");
  return announce("done"), waitpid(worker, nullptr, 0), right && value() == 100;
}

// One thread keeps opening ranges while another forks children that do so too.
CASE(forks_among_ranges) {
  launch("foo"), value();
  std::thread([] { for (;;) nvtxRangePushA("busy"), nvtxRangePop(); }).detach();
  for (int round = 0; round < 200; round++) {
    if (fork() == 0) nvtxRangePushA("in child"), nvtxRangePop(), _exit(0);
    wait(nullptr);
  }
  return true;
}

// It waits for a child that uses the GPU: between its ranges, inside one, or while it captures a graph.
CASE(awaits_child) {
  CUstream own = stream();
  CUgraph graph;
  cuProfilerStart(), loop(), repeat(40), value();
  if (number != 1) cuProfilerStop();
  if (number == 2) cuStreamBeginCapture(own, CU_STREAM_CAPTURE_MODE_GLOBAL);
  const bool right = run_child("steps 40 > /dev/null");
  if (number == 2) cuStreamEndCapture(own, &graph);
  return cuProfilerStart(), launch("foo"), value() == number + 41 && right;
}

// It works until it has had a signal, and takes `number` tenths of a second to save its checkpoint.
CASE(checkpoints) {
  static volatile sig_atomic_t signals;
  for (int signal : {SIGINT, SIGTERM, SIGUSR1}) std::signal(signal, [](int) { signals = signals + 1; });
  cuProfilerStart(), launch("foo"), value(), cuProfilerStop(), announce("up");
  while (!signals) usleep(1000);
  for (u64 tenth = 0; tenth < number; tenth++) usleep(100000);
  return launch("spin_fma"), value(), printf("signals %d\n", signals);
}

CASE(lingers) {
  launch("foo"), value(), announce("up");
  for (u64 round = 0; round < number; round++) launch("foo"), value(), usleep(1000);
  return value() == number + 1;
}

CASE(hard_exit) { return loop(), usleep(600000), repeat(5, "spin_fma"), value(), puts("result ok"), fflush(stdout), _exit(0), false; }
CASE(terminates_itself) { return waits(), raise(SIGTERM), puts("ran on"), fflush(stdout), false; }
CASE(fatal_error) { return waits(), usleep(600000), standin_fatal_error(), repeat(2), value() == number + 2; }
CASE(preempted) { for (u64 round = 0; round < number; round++) launch("preempted"), value(), usleep(300), launch("spin_fma"), value(); return value() == number; }
CASE(unpopped) { for (u64 round = 0; round < number; round++) nvtxRangePushA(("step " + std::to_string(round)).c_str()), launch("foo"); return value() == number; }
CASE(out_of_memory) { CUdeviceptr more; return launch("foo", cells, 1, 0, stream()), waits(), cuMemAlloc(&more, 1ull << 50) == 0; }
CASE(fails) { return waits(), false; }

CASE(pairs) {
  CUstream first = stream(), second = stream();
  for (u64 round = 0; round < number; round++) {
    cuMemsetD8Async(cells + 8, 0, 16, nullptr), launch("foo", cells + 32), value();
    launch("meet", cells, 1, 2, first), launch("meet", cells, 2, 1, second), value();
  }
  return value() == 2 * number;
}

// A profiler of its own takes CUPTI's records over, with no subscription.
CASE(takes_records) {
  auto take_over = (int (*)(void*, void*))dlsym(dlopen("libcupti.so.13", RTLD_NOW), "cuptiActivityRegisterCallbacks");
  static char buffer[1 << 20];
  waits(), usleep(600000);
  take_over((void*)+[](char** to, size_t* bytes, size_t*) { *to = buffer, *bytes = sizeof buffer; }, (void*)+[] {});
  return repeat(2), value() == number + 2;
}

// Words that look like pointers to pinned memory.
static bool checks(const char* name, u64 word) {
  for (int round = 0; round < 2; round++) launch("foo"), launch(name, cells, word, ~word);
  return value() == 4;
}
CASE(stale_pointer) { return checks("checked_struct", u64(mapped())); }
CASE(pointer_as_number) { return checks("_Z14checked_numberPmmm", u64(mapped())); }
CASE(after_pinned) {
  CUdeviceptr device;
  return cuMemAlloc(&device, 64), cuMemHostRegister((void*)(device - 64), 64, 0), checks("checked", device);
}

// Forks, signals, children and an end, all chosen by the seed.
CASE(mischief) {
  std::mt19937 random(number);
  static volatile sig_atomic_t signals;
  std::signal(SIGUSR1, [](int) { signals = signals + 1; });
  setvbuf(stdout, nullptr, _IONBF, 0), cuProfilerStart(), repeat(30), value(), cuProfilerStop();
  for (int action = 0, status; action < 8; action++) {
    cuProfilerStart(), repeat(1 + random() % 12);
    switch (const unsigned choice = random() % 7) {
      case 0: printf("child %d\n", run_child("steps 3")); break;
      case 1: raise(SIGUSR1); break;
      case 2: printf("%lu\n", value()); break;
      default:
        if (fork() == 0) choice == 3 ? exit(3) : choice == 4 ? _exit(4) : void(raise(choice == 5 ? SIGTERM : SIGKILL)), _exit(9);
        wait(&status), printf("worker %d\n", status);
    }
    cuProfilerStop();
  }
  printf("%lu after %d signals\n", value(), signals);
  switch (number % 5) {
    case 0: _exit(7);
    case 1: raise(SIGTERM), puts("ran on");
    case 2: raise(SIGKILL);
    case 3: exit(6);
  }
  return true;
}

// Until the file `stop` appears, one thread launches a graph that was captured in a range, and two launch kernels.
// Each round takes `number` milliseconds more on the host.
CASE(serves) {
  nvtxRangePushA("recording");
  const CUgraphExec graph = instantiated(captured("count_threads"));
  nvtxRangePop();
  std::atomic<bool> right{true};
  auto serve = [&](bool has_graph) {
    cuCtxSetCurrent(context);
    const CUstream own = stream();
    CUdeviceptr cell;
    cuMemAlloc(&cell, 8);
    u64 rounds = 0, sum = 0;
    for (; access("stop", F_OK); rounds++, usleep(number * 1000)) {
      has_graph ? (void)cuGraphLaunch(graph, own) : launch("spin_fma", cell, 0, 0, own);
      launch("foo", cell, 1, 0, own), cuStreamSynchronize(own);
    }
    cuMemcpyDtoH(&sum, cell, 8), right = right && sum == rounds;
  };
  std::thread first(serve, false), second(serve, false);
  announce("up"), serve(true), first.join(), second.join();
  return right;
}

// A graph of `number` milliseconds is always running, and a second thread calls the driver too.
CASE(serves_long_graphs) {
  const CUgraphExec graph = instantiated(captured("linger", number));
  std::thread second([] {
    for (cuCtxSetCurrent(context); access("stop", F_OK); usleep(5000)) value();
  });
  const CUstream own = stream();
  for (announce("up"); access("stop", F_OK); cuStreamSynchronize(own)) cuGraphLaunch(graph, own);
  return second.join(), true;
}

CASE(serves_alone) {
  nvtxRangePushA("recording");
  const CUgraphExec graph = instantiated(captured("count_threads"));
  nvtxRangePop();
  u64 rounds = 0;
  const u64 before = value(cells + 48);
  for (announce("up"); access("stop", F_OK); rounds++, usleep(2000)) cuGraphLaunch(graph, nullptr), launch("foo", cells + 48), value();
  return value(cells + 48) == before + rounds;
}

// Each step takes `number` milliseconds on the host, and then a collective waits for the rest of 12 ms.
CASE(exchanges) {
  for (int round = 0; round < 30; round++) step(), value(), usleep(1000 * number), launch("ncclDevKernel_AllReduce", 12 - number), value();
  return true;
}
