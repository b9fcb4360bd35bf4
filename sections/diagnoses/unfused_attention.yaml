id: unfused_attention
title: Attention is not fused
work:
  - {kind: [product, fusable], when: least_in_attention >= 0, remains: [least_in_attention]}
  - {operator: '^aten::scaled_dot_product_attention$', beside: _scaled_dot_product_attention_math}
  - operator: '^aten::(matmul|bmm|baddbmm|einsum|softmax|masked_fill_?|div_?|mul_?|where|dropout)$'
    beside: ['^aten::softmax$', '^aten::(matmul|bmm|baddbmm|einsum)$']
    when: has_shapes == 0
remains: [least, tensor_busy / 100]
changes_results: true
evidence: Products and a softmax that pass the whole matrix of scores through memory take {gpu_share} of the GPU time
advice: >-
  Use F.scaled_dot_product_attention(q, k, v), with is_causal=True for a causal mask. If the program calls that already,
  it needs four dimensions, a head size that is a multiple of 8, and for heads above 256 as many in k and v as in q.
