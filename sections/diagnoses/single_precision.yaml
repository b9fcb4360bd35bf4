id: single_precision
title: The model computes in 32 bits
work:
  - {kind: [product, convolution, attention], when: element == 4 and least_in_half < 0.8}
when: compute_capability >= 70
remains: [least_in_half]
worth: 8
changes_results: true
assumes: nothing else gets faster.
evidence: Products, convolutions and attention in FP32 or TF32 take {gpu_share} of the GPU time, at {flops}
advice: Run the forward pass under torch.autocast("cuda", torch.bfloat16), or before Ampere with float16 and a GradScaler.
