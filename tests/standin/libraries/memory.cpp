// The stand-in libcuda: memory of every kind, all of it on the host.
#include <sys/mman.h>

#include "driver.h"

enum Kind { kDevice, kHost, kManaged };
struct Allocation { u64 bytes; Kind kind; int device; };
static auto& allocations = forever<std::map<u64, Allocation>>();
static auto& lock = forever<std::mutex>();

// The agent leaves 512 MiB free, so STANDIN_FREE_MIB says how much a snapshot may take beyond that.
static u64 capacity() { return (512 + (getenv("STANDIN_FREE_MIB") ? atoll(getenv("STANDIN_FREE_MIB")) : 1024)) << 20; }

static int note(u64 address, u64 bytes, Kind kind) {
  std::lock_guard guard(lock);
  allocations[address] = {bytes, kind, current()->device};
  return 0;
}

template <class Pointer> static int allocate(Pointer* address, u64 bytes, Kind kind) {
  *address = Pointer(mmap(nullptr, bytes + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  return note(u64(*address), bytes, kind);
}

static int release(u64 address, bool unmap) {
  std::lock_guard guard(lock);
  if (unmap) munmap((void*)address, allocations.at(address).bytes + 4096);
  return !allocations.erase(address);
}

extern "C" CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  std::lock_guard guard(lock);
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin() || (--found, address >= found->first + found->second.bytes)) return CUDA_ERROR_INVALID_VALUE;
  const auto [bytes, kind, device] = found->second;
  *(unsigned*)value = attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE ? (kind == kHost ? 1 : 2)
                      : attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED ? kind == kManaged : device;
  return CUDA_SUCCESS;
}

API(cuMemGetInfo_v2, (size_t* free, size_t* total), free, total) {
  std::lock_guard guard(lock);
  *free = *total = capacity();
  for (auto& [address, allocation] : allocations) *free -= allocation.kind == kDevice ? allocation.bytes : 0;
  return 0;
}

API(cuMemAlloc_v2, (CUdeviceptr * address, size_t bytes), address, bytes) { return bytes > capacity() ? 2 : allocate(address, bytes, kDevice); }
API(cuMemAllocAsync, (CUdeviceptr * address, size_t bytes, CUstream stream), address, bytes, stream) { return allocate(address, bytes, kDevice); }
API(cuMemAllocManaged, (CUdeviceptr * address, size_t bytes, unsigned flags), address, bytes, flags) { return allocate(address, bytes, kManaged); }
API(cuMemHostAlloc, (void** address, size_t bytes, unsigned flags), address, bytes, flags) { return allocate(address, bytes, kHost); }
API(cuMemHostRegister_v2, (void* address, size_t bytes, unsigned flags), address, bytes, flags) { return note(u64(address), bytes, kHost); }
API(cuMemHostUnregister, (void* address), address) { return release(u64(address), false); }
API(cuMemFree_v2, (CUdeviceptr address), address) { return wait_for_device(), release(address, true); }
API(cuMemFreeHost, (void* address), address) { return release(u64(address), true); }
QUIET(cuMemHostGetDevicePointer_v2, (CUdeviceptr * device, void* host, unsigned), *device = u64(host))
QUIET(cuMemAddressReserve, (CUdeviceptr * address, size_t bytes, size_t, CUdeviceptr, unsigned long long), return allocate(address, bytes, kDevice))
API(cuPointerSetAttribute, (const void* value, CUpointer_attribute attribute, CUdeviceptr address), value, attribute, address) { return 0; }
API(cuMemGetHandleForAddressRange, (void* handle, CUdeviceptr address, size_t bytes, CUmemRangeHandleType type, unsigned long long flags),
    handle, address, bytes, type, flags) { return 0; }

// Memory that its device may no longer write is protected, so that a restore of it crashes the test.
API(cuMemSetAccess, (CUdeviceptr address, size_t bytes, const CUmemAccessDesc* list, size_t count), address, bytes, list, count) {
  wait_for_device();
  for (size_t index = 0; index < count; index++)
    if (list[index].location.id == 0) mprotect((void*)address, bytes, list[index].flags == 3 ? PROT_READ | PROT_WRITE : PROT_READ);
  return 0;
}

static int transfer(CUstream stream, unsigned kind, u64 bytes, bool waits, std::function<void()> work) {
  stream = resolve(stream);
  stream->add([=, call = correlation] {
    const u64 start = now();
    work();
    if (hooks.ran) hooks.ran({nullptr, 0, 0, unsigned(stream->context->device), stream->id, call, kind, bytes, start, now()});
  });
  if (waits) stream->wait(stream->submitted);
  return fault;
}

static int copy(u64 to, u64 from, u64 bytes, CUstream stream, unsigned kind) {
  return transfer(stream, kind, bytes, kind != CUPTI_ACTIVITY_MEMCPY_KIND_DTOD, [=] { memcpy((void*)to, (void*)from, bytes); });
}

API(cuMemcpyHtoD_v2, (CUdeviceptr to, const void* from, size_t bytes), to, from, bytes) { return copy(to, u64(from), bytes, 0, 1); }
API(cuMemcpyDtoH_v2, (void* to, CUdeviceptr from, size_t bytes), to, from, bytes) { return copy(u64(to), from, bytes, 0, 2); }
API(cuMemcpy, (CUdeviceptr to, CUdeviceptr from, size_t bytes), to, from, bytes) { return copy(to, from, bytes, 0, 2); }
API(cuMemcpyHtoDAsync_v2, (CUdeviceptr to, const void* from, size_t bytes, CUstream stream), to, from, bytes, stream) { return copy(to, u64(from), bytes, stream, 1); }
API(cuMemcpyDtoHAsync_v2, (void* to, CUdeviceptr from, size_t bytes, CUstream stream), to, from, bytes, stream) { return copy(u64(to), from, bytes, stream, 2); }
API(cuMemcpyDtoDAsync_v2, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream), to, from, bytes, stream) { return copy(to, from, bytes, stream, 8); }
// Only the agent makes these, to empty a cache that the stand-in lacks.
API(cuMemcpy2DAsync_v2, (const CUDA_MEMCPY2D* what, CUstream stream), what, stream) { return transfer(stream, 8, what->Height, false, [] {}); }
API(cuMemsetD8Async, (CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream), to, value, bytes, stream) {
  return transfer(stream, 0, bytes, false, [=] { memset((void*)to, value, bytes); });
}
