id: unaligned_sizes
title: Matrix products have unaligned sizes
work:
  # cuBLAS falls back on these kernels, which load one or two elements at a time.
  - {kernel: 'tensorop.*_align[12](\D|$)', when: mean >= 20000}
remains: tensor_busy / 100
assumes: aligned kernels keep the tensor cores busy.
evidence: Kernels for sizes that are no multiple of 4 take {gpu_share} of the GPU time
advice: Pad the odd size, often a vocabulary or a number of classes, to a multiple of 64.
