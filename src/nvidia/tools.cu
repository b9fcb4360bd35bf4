// The agent's own kernels. `tests/ptx.sh` compiles this file to tools.ptx, which the agent embeds.
typedef unsigned long long u64;

struct Span { u64 address, bytes; };
struct Entry { Span span; u64 first, second; };

__device__ u64 mix(u64 x) {
  x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93ull;
  x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93ull;
  return x ^ (x >> 32);
}

// `spans` are sorted. A pointer just past a span counts, as loops keep such pointers.
__device__ bool points_into(u64 word, const Span* spans, u64 count) {
  u64 low = 0;
  while (count - low > 1) {
    u64 middle = (low + count) / 2;
    if (spans[middle].address <= word) low = middle; else count = middle;
  }
  return word - spans[low].address <= spans[low].bytes;
}

// One block for each entry. Sets `first` to a hash of its span, and `second` to flags: 1 if any
// byte is not zero, 2 if any word points into a watched span. Those lie from `low` to `high`.
extern "C" __global__ void gpucount_digest(Entry* entries, const Span* watched, u64 count, u64 low, u64 high) {
  __shared__ u64 total;
  __shared__ Span span;
  if (threadIdx.x == 0) total = 0, span = entries[blockIdx.x].span;
  __syncthreads();
  u64 hash = 0, any = 0;
  bool pointer = false;
  if ((span.address | span.bytes) & 7) {
    for (u64 i = threadIdx.x; i < span.bytes; i += blockDim.x) {
      u64 byte = ((const unsigned char*)span.address)[i];
      hash += mix(byte + (i + 1) * 0x9e3779b97f4a7c15ull), any |= byte;
    }
  } else {
    const u64* words = (const u64*)span.address;
    const unsigned length = span.bytes / 8;
    for (unsigned base = threadIdx.x; base < length; base += 4 * blockDim.x) {
      u64 word[4];
      for (int k = 0; k < 4; k++) word[k] = base + k * blockDim.x < length ? words[base + k * blockDim.x] : 0;
      for (int k = 0; k < 4; k++) {
        hash += mix(word[k] + (base + k * blockDim.x + 1) * 0x9e3779b97f4a7c15ull), any |= word[k];
        if (word[k] >= low && word[k] <= high) pointer |= points_into(word[k], watched, count);
      }
    }
  }
  for (int lanes = 16; lanes; lanes /= 2) hash += __shfl_down_sync(~0u, hash, lanes);
  if (threadIdx.x % 32 == 0) atomicAdd(&total, hash);
  const u64 flags = (__syncthreads_or(any != 0) ? 1 : 0) | (__syncthreads_or(pointer) ? 2 : 0);
  if (threadIdx.x == 0) entries[blockIdx.x].first = total, entries[blockIdx.x].second = flags;
}

template <class T> __device__ void copy_as(Entry entry) {
  for (u64 i = threadIdx.x; i < entry.span.bytes / sizeof(T); i += blockDim.x)
    ((T*)entry.span.address)[i] = entry.first ? ((const T*)entry.first)[i] : T{};
}

// One block for each entry. Fills its span from the address `first`, or with zeros if that is 0.
extern "C" __global__ void gpucount_copy(const Entry* entries) {
  __shared__ Entry entry;
  if (threadIdx.x == 0) entry = entries[blockIdx.x];
  __syncthreads();
  const u64 bits = entry.span.address | entry.span.bytes | entry.first;
  if (bits & 7) copy_as<unsigned char>(entry);
  else if (bits & 15) copy_as<u64>(entry);
  else copy_as<uint4>(entry);
}
