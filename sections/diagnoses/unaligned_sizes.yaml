id: unaligned_sizes
title: Matrix products have unaligned sizes
work:
  - {kind: product, when: alignment < 16 and least < 0.6 and mean >= 20000}
  # torch.compile pads the rows, and may still be left with a slower kernel.
  - {kind: product, when: has_odd_size and least < 0.7 and mean >= 200000}
  # Or it pads the whole matrix, with a kernel that comes from the product but only copies.
  - {operator: '^compiled: (_to_copy \+ )?(mm|addmm|bmm)$', kernel: ^triton_poi_, beside: ['^aten::(mm|addmm|bmm)$'], remains: [0]}
  # cuBLAS falls back on these kernels, which load one or two elements at a time.
  - {kernel: 'tensorop(?!.*_[dz]\d+gemm).*_align[12](\D|$)', when: mean >= 20000}
remains: [least, tensor_busy / 100]
# The cure is one number.
worth: 2
evidence: Products with a size that is no multiple of 8{shapes}, with any copies that pad them, take {gpu_share} of the GPU time
advice: Pad the odd size, often a vocabulary or a number of classes, to a multiple of 64.
