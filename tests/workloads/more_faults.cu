// Five more kernels with one fault each, and beside each its cure (NAME_fixed). The line that is to
// blame, where there is one, carries the word "fault". The program prints what each cure gains.
#include "check.h"

constexpr int N = 1 << 22, SMS = 132;
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

struct Particle { float mass, rest[15]; };

__global__ void records(const float* in, float* out) {
  float mass = ((const Particle*)in)[INDEX].mass;  // fault: one field of each record
  out[INDEX] = 2 * mass;
}
__global__ void records_fixed(const float* in, float* out) { out[INDEX] = 2 * in[INDEX]; }

__device__ unsigned scramble(unsigned value) { return value * 2654435761u >> 16; }

__global__ void histogram(const float* in, float* out) {
  const unsigned bin = scramble(INDEX + (int)in[INDEX]) % 16;
  atomicAdd((int*)out + bin, 1);  // fault: sixteen bins for the whole GPU
}
__global__ void histogram_fixed(const float* in, float* out) {
  __shared__ int bins[16];
  if (threadIdx.x < 16) bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(bins + scramble(INDEX + (int)in[INDEX]) % 16, 1);
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd((int*)out + blockIdx.x % 64 * 16 + threadIdx.x, bins[threadIdx.x]);
}

__global__ void buckets(const float* in, float* out) {
  float own[32] = {}, value = in[INDEX];
  for (int k = 0; k < 64; k++) own[scramble(INDEX + k) % 32] += value;  // fault: an index known only at run time
  out[INDEX] = own[(int)value];
}
__global__ void buckets_fixed(const float* in, float* out) {
  __shared__ float all[32][256];
  const float value = in[INDEX];
  for (int k = 0; k < 32; k++) all[k][threadIdx.x] = 0;
  for (int k = 0; k < 64; k++) all[scramble(INDEX + k) % 32][threadIdx.x] += value;
  out[INDEX] = all[(int)value][threadIdx.x];
}

__device__ float iterate(float value, int steps) {
#pragma unroll 16
  for (int k = 0; k < steps; k++) value = fmaf(value, 0.999f, 0.5f);
  return value;
}

// One block in twelve has a hundred times the work of the others.
__global__ void lopsided(const float* in, float* out) { out[INDEX] = iterate(in[INDEX], blockIdx.x % 12 ? 320 : 32000); }
__global__ void lopsided_fixed(const float* in, float* out) { out[INDEX] = iterate(in[INDEX], 2960); }

// Two of these blocks fit an SM. The first grid has a few more than fit the GPU.
__global__ void tail(const float* in, float* out) { out[INDEX] = iterate(in[INDEX], 8192); }
__global__ void tail_fixed(const float* in, float* out) { out[INDEX] = iterate(in[INDEX], 8192 * 272 / 264); }

int main() {
  float *in, *out;
  CHECK(cudaMalloc(&in, N * sizeof(Particle)));
  CHECK(cudaMalloc(&out, N * sizeof(float)));
  CHECK(cudaMemset(in, 0, N * sizeof(Particle)));
  cudaEvent_t start, end;
  cudaEventCreate(&start), cudaEventCreate(&end);
  auto time = [&](void (*kernel)(const float*, float*), int blocks, int threads) {
    float ms;
    kernel<<<blocks, threads>>>(in, out), cudaEventRecord(start);
    kernel<<<blocks, threads>>>(in, out), cudaEventRecord(end);
    return cudaEventSynchronize(end), cudaEventElapsedTime(&ms, start, end), ms;
  };
#define PAIR(name, blocks, fixed_blocks, threads)                                                   \
  {                                                                                                 \
    float before = time(name, blocks, threads), after = time(name##_fixed, fixed_blocks, threads); \
    printf("%s: the cure gains %.1fx\n", #name, before / after);                                    \
  }
  PAIR(records, N / 256, N / 256, 256)
  PAIR(histogram, N / 256, N / 256, 256)
  PAIR(buckets, N / 1024, N / 1024, 256)
  PAIR(lopsided, SMS, SMS, 1024)
  PAIR(tail, 2 * SMS + 8, 2 * SMS, 1024)
  return cudaDeviceSynchronize() != cudaSuccess;
}
