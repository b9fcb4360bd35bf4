id: single_precision
title: The model computes in 32 bits
work:
  - {kind: [product, convolution, attention], when: element == 4 and least_in_half < 0.8}
  # The compiled kernels between them move half of their tensors in 16 bits then.
  - {operator: '^compiled: ', follows: true, remains: [0.75]}
when: compute_capability >= 70
remains: [least_in_half]
worth: 8
changes_results: true
assumes: other operators get no faster, unless they are compiled.
evidence: Products, convolutions and attention in FP32 or TF32, with any compiled kernels between them, take {gpu_share} of the GPU time
advice: Run the forward pass under torch.autocast("cuda", torch.bfloat16), or before Ampere with float16 and a GradScaler.
