// Kernels with one planted fault each, named after the finding that should fire, and for each a
// repaired twin named NAME_fixed. Then kernels whose arithmetic and traffic are known.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include "check.h"

constexpr int kBlocks = 16384, kThreads = 256, kCount = kBlocks * kThreads;

__device__ int id() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ float chain(float value, int steps) {
#pragma unroll 16
  for (int i = 0; i < steps; i++) value = fmaf(value, 0.999f, 0.5f);
  return value;
}

__global__ void memory_bound(const float4* in, float4* out) { out[id()] = in[id()]; }
// Uses each value it loads many times, as a fused kernel would.
__global__ void memory_bound_fixed(const float* in, float* out) { out[id()] = chain(in[id()], 512); }

__global__ void compute_bound(const float* in, float* out) { out[id()] = chain(in[id()], 1024); }
// The same chain in closed form.
__global__ void compute_bound_fixed(const float* in, float* out) { out[id()] = in[id()] * 0.359f + 320.5f; }

__global__ void uncoalesced_access(const float* in, float* out) { out[id() * 8] = in[id() * 8]; }
__global__ void uncoalesced_access_fixed(const float* in, float* out) { out[id()] = in[id()]; }

template <int Width> __device__ void transpose(const float* in, float* out) {
  __shared__ float tile[32][Width];
  const int lane = threadIdx.x % 32, first = blockIdx.x * 1024;
  for (int row = threadIdx.x / 32; row < 32; row += 8) tile[row][lane] = in[first + row * 32 + lane];
  __syncthreads();
  for (int row = threadIdx.x / 32; row < 32; row += 8) out[first + row * 32 + lane] = tile[lane][row];
}
__global__ void bank_conflicts(const float* in, float* out) { transpose<32>(in, out); }
__global__ void bank_conflicts_fixed(const float* in, float* out) { transpose<33>(in, out); }

__device__ __forceinline__ void many_values(const float* in, float* out, int rounds) {
  float values[48], sum = 0;
#pragma unroll
  for (int i = 0; i < 48; i++) values[i] = in[id() + i * 32];
  for (int round = 0; round < rounds; round++)
#pragma unroll
    for (int i = 0; i < 48; i++) values[i] = fmaf(values[i], values[(i + 7) % 48], 1.0f);
#pragma unroll
  for (int i = 0; i < 48; i++) sum += values[i];
  out[id()] = sum;
}
__global__ void __maxnreg__(32) register_spills(const float* in, float* out, int rounds) { many_values(in, out, rounds); }
__global__ void register_spills_fixed(const float* in, float* out, int rounds) { many_values(in, out, rounds); }

// These two pairs differ only in how they are launched.
__global__ void low_occupancy(const float* in, float* out) { out[id()] = chain(in[id()], 16); }
__global__ void low_occupancy_fixed(const float* in, float* out) { out[id()] = chain(in[id()], 16); }

__device__ void stride(const float* in, float* out) {
  for (int i = id(); i < kCount / 16; i += gridDim.x * blockDim.x) out[i] = in[i];
}
__global__ void small_grid(const float* in, float* out) { stride(in, out); }
__global__ void small_grid_fixed(const float* in, float* out) { stride(in, out); }

__global__ void divergence(const float* in, float* out) { out[id()] = chain(in[id()], threadIdx.x % 8 ? 0 : 256); }
__global__ void divergence_fixed(const float* in, float* out) { out[id()] = chain(in[id()], threadIdx.x / 32 ? 0 : 256); }

template <class Literal> __device__ float scaled(float value) {
  for (int i = 0; i < 32; i++) value = value * Literal(0.999) + Literal(0.1);
  return value;
}
__global__ void accidental_fp64(const float* in, float* out) { out[id()] = scaled<double>(in[id()]); }
__global__ void accidental_fp64_fixed(const float* in, float* out) { out[id()] = scaled<float>(in[id()]); }

// Each load's address depends on the load before it. The twin computes the addresses instead.
__global__ void leading_stall(const int* next, int* out) {
  int at = id();
  for (int i = 0; i < 32; i++) at = (next[at] + at + 1048576) % (kCount * 8);
  out[id()] = at;
}
__global__ void leading_stall_fixed(const int* next, int* out) {
  int at = id() + next[id()];
  for (int i = 0; i < 256; i++) at = (at * 3 + 1048576) ^ i;
  out[id()] = at;
}

// 512 FP32 operations for each thread, and 64 bytes read.
__global__ void known_fp32(const float4* in, float* out) {
  float sum = 0;
  for (int i = 0; i < 4; i++) {
    const float4 v = in[id() + i * kCount];
    sum = fmaf(fmaf(v.x, v.y, sum), v.z, v.w);
  }
  sum = chain(sum, 248);
  if (sum == 12345) *out = sum;
}

// 512 FP64 operations for each thread.
__global__ void known_fp64(double* values) {
  double value = values[id()];
#pragma unroll
  for (int i = 0; i < 256; i++) value = fma(value, 0.999, 0.5);
  values[id()] = value;
}

// 4096 FP16 operations for each thread.
__global__ void known_fp16(half2* values, half2 factor) {
  half2 value = values[id()];
#pragma unroll
  for (int i = 0; i < 1024; i++) value = __hfma2(value, factor, factor);
  values[id()] = value;
}

// 64 products of 16 x 16 x 16 for each warp.
__global__ void known_tensor(const half* in, float* out) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> c;
  fill_fragment(c, 0);
  load_matrix_sync(a, in, 16);
  load_matrix_sync(b, in, 16);
  for (int i = 0; i < 64; i++) mma_sync(c, a, b, c);
  store_matrix_sync(out + id() / 32 * 256, c, 16, mem_row_major);
}

// Eight coalesced copies to shared memory and one store: four sectors for each.
__global__ void known_async_copy(const float* in, float* out) {
  __shared__ float tile[8][kThreads];
  for (int i = 0; i < 8; i++) __pipeline_memcpy_async(&tile[i][threadIdx.x], in + i * kCount + id(), 4);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  out[id()] = tile[blockIdx.x % 8][threadIdx.x];
}

__global__ void __cluster_dims__(8) known_clusters(const float* in, float* out) { out[id()] = in[id()]; }

__device__ __forceinline__ float light(float value) {
#pragma unroll
  for (int i = 0; i < 200; i++) value = fmaf(value, value, 0.25f);
  return value;
}

__device__ __forceinline__ float heavy(float value) {
#pragma unroll
  for (int i = 0; i < 600; i++) value = fmaf(value, value, 0.125f);
  return value;
}

// `heavy` costs three times what `light` does.
__global__ void two_inlined(const float* in, float* out) { out[id()] = heavy(light(in[id()])); }

int main() {
  float *in, *out;
  const size_t bytes = (size_t)kCount * 64;
  CHECK(cudaMalloc(&in, bytes));
  CHECK(cudaMalloc(&out, bytes));
  CHECK(cudaMemset(in, 0, bytes));
  CHECK(cudaMemset(out, 0, bytes));
  CHECK(cudaFuncSetAttribute(low_occupancy, cudaFuncAttributeMaxDynamicSharedMemorySize, 100 << 10));
  memory_bound<<<kBlocks, kThreads>>>((float4*)in, (float4*)out);
  for (auto kernel : {memory_bound_fixed, compute_bound, compute_bound_fixed, uncoalesced_access, uncoalesced_access_fixed,
                      bank_conflicts, bank_conflicts_fixed, low_occupancy_fixed, divergence, divergence_fixed,
                      accidental_fp64, accidental_fp64_fixed, two_inlined, known_async_copy, known_clusters})
    kernel<<<kBlocks, kThreads>>>(in, out);
  for (auto kernel : {register_spills, register_spills_fixed}) kernel<<<kBlocks / 8, kThreads>>>(in, out, 8);
  for (auto kernel : {leading_stall, leading_stall_fixed}) kernel<<<kBlocks / 8, kThreads>>>((int*)in, (int*)out);
  low_occupancy<<<kBlocks, kThreads, 100 << 10>>>(in, out);
  small_grid<<<8, kThreads>>>(in, out);
  small_grid_fixed<<<1024, kThreads>>>(in, out);
  known_fp32<<<kBlocks, kThreads>>>((float4*)in, out);
  known_fp64<<<kBlocks, kThreads>>>((double*)out);
  known_fp16<<<kBlocks, kThreads>>>((half2*)out, half2(0.5f, 0.5f));
  known_tensor<<<kBlocks, kThreads>>>((half*)in, out);
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
  puts("result ok");
}
