// The stand-in libcupti: callbacks and activity records.
#include <unistd.h>

#include "tool.h"

static CUpti_CallbackFunc subscriber;
static std::atomic<bool> enabled[8][2048], recorded[64], system_ids, subscribed, gone;
static std::atomic<int> finalizing;
static thread_local bool is_leaving;
static CUpti_BuffersCallbackRequestFunc give;
static CUpti_BuffersCallbackCompleteFunc take;
union Record { CUpti_ActivityKernel10 kernel; CUpti_ActivityMemcpy6 copy; CUpti_ActivityAPI call; };
static auto& records = forever<std::vector<Record>>();
static auto& lock = forever<std::mutex>();

static void keep(const Record& record) {
  std::lock_guard guard(lock);
  if (recorded[record.kernel.kind]) records.push_back(record);
}

static void call(unsigned id, bool leaving, const void* parameters, int* result, unsigned correlation) {
  static thread_local u64 start;
  CUpti_CallbackData data{CUpti_ApiCallbackSite(leaving), nullptr, parameters, result};
  cuCtxGetCurrent(&data.context);
  data.contextUid = data.context ? data.context->device + 1 : 0, data.correlationId = correlation;
  if (leaving && start) keep({.call = {CUPTI_ACTIVITY_KIND_DRIVER, id, start, now(), unsigned(getpid()), system_ids ? unsigned(syscall(SYS_gettid)) : unsigned(pthread_self()), correlation}});
  is_leaving = leaving;
  if (enabled[CUPTI_CB_DOMAIN_DRIVER_API][id]) subscriber(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  if (finalizing && finalizing == syscall(SYS_gettid)) finalizing = 0;
  start = now();
}

static void resource(unsigned id, CUcontext context, unsigned module, const std::string& cubin) {
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) end_context();
  CUpti_ModuleResourceData code{module, cubin.size(), cubin.data()};
  CUpti_ResourceData data{context, {}, &code};
  if (enabled[CUPTI_CB_DOMAIN_RESOURCE][id]) subscriber(nullptr, CUPTI_CB_DOMAIN_RESOURCE, id, &data);
}

static void node(CUgraphNode made, CUgraphNode original) {
  const unsigned id = original ? CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED : CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED;
  CUpti_GraphData graph{.node = made, .originalNode = original};
  CUpti_ResourceData data{nullptr, {}, &graph};
  if (enabled[CUPTI_CB_DOMAIN_RESOURCE][id]) subscriber(nullptr, CUPTI_CB_DOMAIN_RESOURCE, id, &data);
}

static void ran(const Ran& work) {
  count_in_range(work), count_in_samples(work), count_instructions(work);
  Record record{};
  auto fill = [&](auto& it, CUpti_ActivityKind kind) {
    it.kind = kind, it.start = work.start, it.end = work.end, it.deviceId = work.device, it.contextId = work.device + 1;
    if (running_node) it.start -= planned_failure("stale") * 1000000000ull;
    it.graphNodeId = running_node, it.streamId = work.stream, it.correlationId = work.correlation;
  };
  if (auto& it = record.kernel; work.function) {
    fill(it, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    it.gridX = work.grid, it.blockX = work.block, it.gridY = it.gridZ = it.blockY = it.blockZ = 1;
    it.registersPerThread = 16, it.name = work.function->name.c_str();
  } else {
    fill(record.copy, work.copy_kind ? CUPTI_ACTIVITY_KIND_MEMCPY : CUPTI_ACTIVITY_KIND_MEMSET);
    record.copy.copyKind = work.copy_kind, record.copy.bytes = work.bytes;
    record.copy.srcKind = work.copy_kind == 1 ? CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE : CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  }
  keep(record);
}

// As after an error that CUPTI cannot recover from: it tells its subscriber, and then does nothing more.
static void fatal() {
  CUpti_StateData data{.notification = {CUPTI_ERROR_UNKNOWN, "planned"}};
  if (enabled[CUPTI_CB_DOMAIN_STATE][CUPTI_CBID_STATE_FATAL_ERROR]) subscriber(nullptr, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &data);
  hooks = {};
}

static std::atomic<u64> nodes_at_switch;

static CUptiResult record(CUpti_ActivityKind kind, bool on) {
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && planned_failure("watch_graphs")) {
    nodes_at_switch = nodes_queued.load();
    puts(nodes_ended < nodes_at_switch ? "switched beside a graph" : "switched while idle");
  }
  return recorded[kind] = on, CUPTI_SUCCESS;
}

extern "C" {
CUptiResult cuptiGetVersion(uint32_t* version) { return *version = api_version, CUPTI_SUCCESS; }
CUptiResult cuptiGetTimestamp(uint64_t* time) { return *time = now(), CUPTI_SUCCESS; }
CUptiResult cuptiGetStreamIdEx(CUcontext, CUstream stream, uint8_t, uint32_t* id) { return *id = stream_id(stream), CUPTI_SUCCESS; }
CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* id) { return *id = u64(node), CUPTI_SUCCESS; }
CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) { return system_ids = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM, CUPTI_SUCCESS; }
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return record(kind, true); }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  if (gone) broken("CUPTI was called after its exit handler");
  return record(kind, false);
}
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* count) { return *count = planned_failure("dropped"), CUPTI_SUCCESS; }
CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig*, uint32_t) { return CUptiResult(planned_failure(__func__)); }

extern "C++" void attach() { hooks = {call, resource, launching, ran, fatal, node}; }

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void*) {
  if (int planned = planned_failure(__func__)) return CUptiResult(planned);
  if (subscribed.exchange(true)) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  if (finalizing) broken("CUPTI was subscribed to within the call that finalised it");
  if (planned_failure("slow_exit")) atexit([] { gone = true, usleep(300000); });
  return subscriber = callback, *handle = CUpti_SubscriberHandle(&subscriber), attach(), CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  for (auto& domain : enabled)
    for (auto& it : domain) it = false;
  return subscribed = false, CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() {
  if (!is_leaving) broken("CUPTI was finalised other than on the way out of a call");
  finalizing = syscall(SYS_gettid), cuptiUnsubscribe(nullptr), wait_for_device();
  for (auto& it : recorded) it = false;
  std::lock_guard guard(lock);
  return records.clear(), give = nullptr, system_ids = false, CUPTI_SUCCESS;
}

static bool is_newer_than_driver(unsigned id) { return api_version >= 130100 && id == 812; }

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  if (!id) broken("the callback ID 0 was switched, which silences the others");
  if (is_newer_than_driver(id)) return CUPTI_ERROR_INVALID_PARAMETER;
  return enabled[domain][id] = on, CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain, uint32_t id, const char** name) {
  if (is_newer_than_driver(id)) return *name = "cuGraphGetId", CUPTI_SUCCESS;
  return call_names().count(id) ? *name = call_names()[id], CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete) {
  return give = request, take = complete, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t filled, CUpti_Activity** record) {
  *record = (CUpti_Activity*)(*record ? (uint8_t*)*record + sizeof(Record) : buffer);
  return (uint8_t*)*record < buffer + filled ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityFlushAll(uint32_t forced) {
  if (forced && nodes_ended < nodes_at_switch) broken("a forced flush met a traced graph that had not ended");
  std::vector<Record> all;
  lock.lock(), all.swap(records), lock.unlock();
  for (size_t done = 0, room, most; done < all.size(); done += room) {
    uint8_t* buffer;
    give(&buffer, &room, &most);
    room = std::min(room / sizeof(Record), all.size() - done);
    memcpy(buffer, &all[done], room * sizeof(Record));
    take(nullptr, 0, buffer, 0, room * sizeof(Record));
  }
  return CUPTI_SUCCESS;
}
}
