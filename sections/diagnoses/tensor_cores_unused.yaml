id: tensor_cores_unused
title: Matrix products run without the tensor cores
work:
  # cuBLAS's FP32 kernels. Short ones are bound by latency, and would gain nothing.
  - {kernel: '_sgemm_\d|xmma_gemm_f32f32_f32f32_f32_.*ffma', when: mean >= 10000}
when: compute_capability >= 80
# Without shapes, the peak of FP32 over that of TF32.
remains: [least_in_tf32, 'if(compute_capability == 80 or compute_capability == 90 or floor(compute_capability / 10) == 10, 1 / 7.4, 1 / 2)']
changes_results: true
evidence: FP32 products on the ordinary cores take {gpu_share} of the GPU time
advice: Let cuBLAS use TF32, with cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH), or use 16-bit inputs.
advice_for_pytorch: Call torch.set_float32_matmul_precision("high").
