id: unfused_attention
title: Attention is not fused
work:
  - operator: '^aten::(matmul|bmm|baddbmm|einsum|softmax|masked_fill_?|div_?|mul_?|where|dropout)$'
    beside: ['^aten::softmax$', '^aten::(matmul|bmm|baddbmm|einsum)$']
  - {operator: '^aten::scaled_dot_product_attention$', beside: _scaled_dot_product_attention_math}
remains: tensor_busy / 100
assumes: a fused kernel needs only the time that these spend in the tensor cores.
changes_results: true
evidence: Products and a softmax that pass the whole matrix of scores through memory take {gpu_share} of the GPU time
advice: >-
  Use F.scaled_dot_product_attention(q, k, v). If you do, it has fallen back on plain operators: give it 16-bit
  tensors of four dimensions, with a head size that is a multiple of 8.
