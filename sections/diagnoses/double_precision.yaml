id: double_precision
title: The model computes in FP64
work:
  - {kind: [product, convolution], when: is_double, remains: [least_in_single]}
  - {kind: [attention, fusable, other], when: is_double, remains: ['min(0.5, least)']}
changes_results: true
assumes: the problem does not need double precision.
evidence: Operators on float64 tensors{shapes} take {gpu_share} of the GPU time
advice: >-
  Convert the model and its inputs with .float(), and call torch.set_float32_matmul_precision("high"). Arrays from
  NumPy are float64 unless they say otherwise.
