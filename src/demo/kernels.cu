// The demo's kernels. `tests/ptx.sh` compiles this file to kernels.ptx, which the binary embeds.

// Memory bound: two loads and one fused multiply-add for each thread.
extern "C" __global__ void axpy(float a, const float* x, float* y) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = fmaf(a, x[i], y[i]);
}

// Compute bound: one load, and `steps` fused multiply-adds.
extern "C" __global__ void iterate(float* values, int steps) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  float value = values[i];
#pragma unroll 32
  for (int step = 0; step < steps; step++) value = fmaf(value, 0.5f, 1.0f);
  values[i] = value;
}
