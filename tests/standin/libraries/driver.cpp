// The stand-in libcuda: devices, contexts, streams, events, modules and launches.
#include "driver.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

Hooks hooks;
thread_local unsigned correlation;
std::atomic<int> fault;
static CUctx_st contexts[2] = {{0}, {1}};
static thread_local CUcontext stack[8];
static thread_local int depth;
static thread_local unsigned blocks, setting;
static auto& streams = forever<std::vector<CUstream>>();
static auto& lock = forever<std::recursive_mutex>();
static std::atomic<int> captures;

std::map<unsigned, const char*>& call_names() {
  static auto& names = forever<std::map<unsigned, const char*>>();
  return names;
}

u64 now() {
  timespec time;
  static const clockid_t clock = getenv("STANDIN_WSL") ? CLOCK_MONOTONIC_RAW : CLOCK_REALTIME;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

int planned_failure(const char* function) {
  static auto& calls = forever<std::map<std::string, int>>();
  const char* plan = getenv("STANDIN_FAIL");
  const char* found = plan ? strstr(plan, (std::string(function) + "=").c_str()) : nullptr;
  int code = 0, call = 0;
  if (!found) return 0;
  sscanf(strchr(found, '='), "=%d@%d", &code, &call);
  std::lock_guard guard(lock);
  return call == 0 || ++calls[function] == call ? code : 0;
}

int intercepted(unsigned id, const char* name, const void* parameters, const std::function<int()>& body) {
  static std::atomic<unsigned> calls;
  const unsigned own = ++calls;
  int result = 0;
  if (hooks.call) hooks.call(id, false, parameters, &result, own);
  correlation = own;
  result = planned_failure(name);
  if (!result) result = fault ? fault.load() : body();
  if (hooks.call) hooks.call(id, true, parameters, &result, own);
  return result;
}

void CUstream_st::add(std::function<void()> work) {
  std::lock_guard guard(mutex);
  queue.push_back(work), submitted++;
  changed.notify_all();
}

void CUstream_st::wait(u64 until) {
  std::unique_lock guard(mutex);
  changed.wait(guard, [&] { return done >= until; });
}

static CUstream new_stream() {
  std::lock_guard guard(lock);
  auto stream = new CUstream_st{unsigned(streams.size() + 7), current()};
  streams.push_back(stream);
  std::thread([stream] {
    for (std::unique_lock held(stream->mutex);; stream->done++, stream->changed.notify_all()) {
      stream->changed.wait(held, [&] { return !stream->queue.empty(); });
      auto work = stream->queue.front();
      stream->queue.pop_front();
      held.unlock(), work(), held.lock();
    }
  }).detach();
  return stream;
}

CUcontext current() { return stack[depth]; }

CUstream resolve(CUstream stream) {
  static CUstream defaults[2];
  if (u64(stream) > 2) return stream;
  std::lock_guard guard(lock);
  CUstream& own = defaults[current()->device];
  return own ? own : own = new_stream();
}

unsigned stream_id(CUstream stream) { return resolve(stream)->id; }

struct CUevent_st { std::vector<std::pair<CUstream, u64>> marks; };

static CUevent_st everything() {
  if (captures) broken("the GPU was waited for while a stream was being captured");
  std::lock_guard guard(lock);
  CUevent_st all;
  for (CUstream stream : streams)
    if (stream->context == current()) all.marks.push_back({stream, stream->submitted});
  return all;
}

static int wait_for(const CUevent_st& event) {
  for (auto [stream, until] : event.marks) stream->wait(until);
  return fault;
}

void wait_for_device() { wait_for(everything()); }

API(cuInit, (unsigned flags), flags) {
  static std::once_flag once;
  std::call_once(once, [] {
    const char* path = getenv("CUDA_INJECTION64_PATH");
    if (void* tool = path ? dlopen(path, RTLD_NOW) : nullptr) ((int (*)())dlsym(tool, "InitializeInjection"))();
    if (hooks.resource) hooks.resource(CUPTI_CBID_RESOURCE_CU_INIT_FINISHED, nullptr, 0, "");
  });
  return 0;
}

QUIET(cuDriverGetVersion, (int* version), *version = getenv("STANDIN_DRIVER") ? atoi(getenv("STANDIN_DRIVER")) : 13000)
QUIET(cuDeviceGetCount, (int* count), *count = 2)
QUIET(cuDeviceGetName, (char* name, int, CUdevice), strcpy(name, "Stand-in"))
QUIET(cuGetErrorName, (CUresult code, const char** name), *name = code == 700 ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR")
QUIET(cuCtxGetDevice, (CUdevice * device), if (!current()) return 201; *device = current()->device)
QUIET(cuCtxGetCurrent, (CUcontext * context), *context = current())
QUIET(cuCtxSetCurrent, (CUcontext context), stack[depth] = context)
QUIET(cuCtxPushCurrent_v2, (CUcontext context), stack[++depth] = context)
QUIET(cuCtxPopCurrent_v2, (CUcontext * context), *context = stack[depth--])

int physical(int device) {
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  return visible ? (device == 0 ? atoi(visible) : 2) : device;
}

// Each test has GPUs of its own, named after its temporary folder.
extern "C" CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  const u64 words[2] = {std::hash<std::string>()(getenv("TMPDIR") ?: ""), u64(physical(device))};
  memcpy(uuid, words, 16);
  return CUresult(physical(device) < 2 ? 0 : 101);
}

extern "C" CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  const std::map<int, int> known = {{1, 1024}, {10, 32}, {13, 2000000}, {16, 132}, {36, 2619000}, {37, 5120}, {38, 1 << 20}, {39, 2048},
                                    {75, 9},   {81, 233472}, {82, 65536}, {106, 32}, {111, 1024}};
  *value = known.count(attribute) ? known.at(attribute) : 0;
  return CUDA_SUCCESS;
}

API(cuDevicePrimaryCtxRetain, (CUcontext * context, CUdevice device), context, device) { return *context = contexts + device, 0; }
API(cuDevicePrimaryCtxRelease_v2, (CUdevice device), device) { return 0; }
QUIET(cuDevicePrimaryCtxGetState, (CUdevice, unsigned* flags, int* active), *flags = 0; *active = 1)
API(cuDevicePrimaryCtxReset_v2, (CUdevice device), device) {
  if (hooks.resource) hooks.resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, contexts + device, 0, "");
  return 0;
}

struct cuCtxSynchronize_params {};
struct cuProfilerStart_params {};
struct cuProfilerStop_params {};
API(cuCtxSynchronize, ()) { return wait_for(everything()); }
API(cuProfilerStart, ()) { return 0; }
API(cuProfilerStop, ()) { return 0; }

API(cuStreamCreate, (CUstream * stream, unsigned flags), stream, flags) { return *stream = new_stream(), 0; }
API(cuStreamDestroy_v2, (CUstream stream), stream) { return 0; }
API(cuStreamSynchronize, (CUstream stream), stream) { return wait_for({{{resolve(stream), resolve(stream)->submitted}}}); }
QUIET(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus* status), *status = CUstreamCaptureStatus(!!resolve(stream)->capture))
QUIET(cuEventCreate, (CUevent * event, unsigned), *event = new CUevent_st)
QUIET(cuEventDestroy_v2, (CUevent event), delete event)
QUIET(cuCtxRecordEvent, (CUcontext, CUevent event), *event = everything())
QUIET(cuEventQuery, (CUevent event), for (auto& mark : event->marks) if (mark.first->done < mark.second) return 600; return fault.load())
API(cuEventSynchronize, (CUevent event), event) { return wait_for(*event); }
API(cuEventRecord, (CUevent event, CUstream stream), event, stream) {
  return *event = {{{resolve(stream), resolve(stream)->submitted}}}, 0;
}
API(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags), stream, event, flags) {
  return resolve(stream)->add([copy = *event] { wait_for(copy); }), 0;
}
API(cuStreamWaitValue32_v2, (CUstream stream, CUdeviceptr flag, cuuint32_t value, unsigned flags), stream, flag, value, flags) {
  return resolve(stream)->add([=] { while (*(volatile unsigned*)flag < value) usleep(100); }), 0;
}
API(cuLaunchHostFunc, (CUstream stream, CUhostFn function, void* data), stream, function, data) {
  return resolve(stream)->add([=] { function(data); }), 0;
}

void begin_capture(CUstream stream, CUgraph graph) { stream->capture = graph, captures++; }
API(cuStreamEndCapture, (CUstream stream, CUgraph* graph), stream, graph) {
  return *graph = stream->capture, stream->capture = nullptr, captures--, 0;
}

// The agent's own kernels, as tools.cu describes them.
struct Entry { u64 address, bytes, first, second; };

static void digest(u64 table, u64 watched, u64 count, u64, u64) {
  for (Entry* entry = (Entry*)table; entry < (Entry*)table + blocks; entry++) {
    const std::string_view bytes((const char*)entry->address, entry->bytes);
    entry->first = std::hash<std::string_view>()(bytes);
    entry->second = bytes[0] || memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1);
    for (u64 span = 0; span < count; span++)
      for (u64 at = 0; at + 8 <= entry->bytes && entry->address % 8 == 0; at += 8)
        if (*(u64*)(entry->address + at) - ((u64*)watched)[2 * span] <= ((u64*)watched)[2 * span + 1]) entry->second |= 2;
  }
}

static void copy(u64 table, u64, u64, u64, u64) {
  for (Entry* entry = (Entry*)table; entry < (Entry*)table + blocks; entry++)
    entry->first ? memcpy((void*)entry->address, (void*)entry->first, entry->bytes) : memset((void*)entry->address, 0, entry->bytes);
}

// What a kernel can ask of its surroundings.
extern "C" void standin_fault() { fault = 700; }
extern "C" void standin_fatal_error() { if (hooks.fatal) hooks.fatal(); }
extern "C" unsigned standin_setting() { return setting; }

QUIET(cuModuleLoadData, (CUmodule * module, const void*), *module = new CUmod_st{})

// A module is a shared library, whose file also stands for its cubin.
API(cuModuleLoad, (CUmodule * module, const char* path), module, path) {
  static std::atomic<unsigned> modules;
  *module = new CUmod_st{dlopen(path, RTLD_NOW), ++modules};
  std::stringstream cubin;
  cubin << std::ifstream(path).rdbuf();
  if (hooks.resource) hooks.resource(CUPTI_CBID_RESOURCE_MODULE_LOADED, current(), (*module)->id, cubin.str());
  return (*module)->library ? 0 : 301;
}

API(cuModuleUnload, (CUmodule module), module) {
  if (hooks.resource) hooks.resource(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING, current(), module->id, "");
  return 0;
}

extern "C" CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  *function = new CUfunc_st{name, [](u64, u64, u64, u64, u64) {}, module};
  if (module->library) (*function)->code = (decltype(&copy))dlsym(module->library, name);
  if (!strcmp(name, "gpucount_digest")) (*function)->code = digest;
  if (!strcmp(name, "gpucount_copy")) (*function)->code = copy;
  return CUDA_SUCCESS;
}

API(cuModuleGetGlobal_v2, (CUdeviceptr * address, size_t* bytes, CUmodule module, const char* name), address, bytes, module, name) {
  return *address = u64(dlsym(module->library, name)), *bytes = 8, 0;
}

QUIET(cuFuncGetModule, (CUmodule * module, CUfunction function), *module = function->module)
QUIET(cuFuncLoad, (CUfunction), )
QUIET(cuFuncGetName, (const char** name, CUfunction function), *name = function->name.c_str())
QUIET(cuFuncGetAttribute, (int* value, CUfunction_attribute attribute, CUfunction), *value = attribute == 4 ? 16 : 0)
// A kernel takes three words, as three parameters or as one struct.
static size_t parameter_size(CUfunction function) { return function->name.find("struct") == std::string::npos ? 8 : 24; }
QUIET(cuFuncGetParamInfo, (CUfunction function, size_t index, size_t* offset, size_t* size),
      *size = parameter_size(function); *offset = *size * index; return *offset >= 24)
QUIET(cuOccupancyMaxActiveBlocksPerMultiprocessor, (int* count, CUfunction, int, size_t), *count = 8)
API(cuFuncSetAttribute, (CUfunction function, CUfunction_attribute attribute, int value), function, attribute, value) { return function->setting = value, 0; }
API(cuFuncSetCacheConfig, (CUfunction function, CUfunc_cache config), function, config) { return function->setting = config, 0; }

void run_kernel(CUfunction function, unsigned grid, unsigned block, const u64* words, unsigned cluster, CUstream stream, unsigned call) {
  const u64 start = now();
  blocks = grid, setting = cluster;
  if (!fault) function->code(words[0], words[1], words[2], words[3], words[4]);
  while (now() < start + 20000) continue;
  if (hooks.ran) hooks.ran({function, grid, block, unsigned(stream->context->device), stream->id, call, 0, 0, start, now()});
}

static int launch(CUfunction function, unsigned grid, unsigned block, unsigned cluster, CUstream stream, void** parameters, void** extra) {
  std::vector<u64> words(5);
  const size_t size = parameter_size(function);
  for (size_t index = 0; parameters && index < 24 / size; index++) memcpy(&words[index], parameters[index], size);
  if (extra) memcpy(words.data(), extra[1], *(size_t*)extra[3]);
  if (grid == 0) return 1;
  // The first two copies of a window save its start and its end; the rest restore.
  static int copies;
  if (function->code == copy && ++copies > 2 && planned_failure("restore")) return 1;
  stream = resolve(stream), cluster += function->setting;
  if (stream->capture) return add_kernel(stream->capture, function, grid, block, words.data()), 0;
  const bool serial = hooks.launching && hooks.launching(function);
  stream->add([=, call = correlation] { run_kernel(function, grid, block, words.data(), cluster, stream, call); });
  if (serial) stream->wait(stream->submitted);
  return 0;
}

API(cuLaunchKernel, (CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared, CUstream stream, void** parameters, void** extra),
    f, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra) {
  return launch(f, gx, bx, 0, stream, parameters, extra);
}

API(cuLaunchKernelEx, (const CUlaunchConfig* config, CUfunction f, void** parameters, void** extra), config, f, parameters, extra) {
  unsigned cluster = 0;
  for (unsigned index = 0; index < config->numAttrs; index++)
    if (config->attrs[index].id == CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION) cluster = config->attrs[index].value.clusterDim.x;
  return launch(f, config->gridDimX, config->blockDimX, cluster, config->hStream, parameters, extra);
}

