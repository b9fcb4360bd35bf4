id: unfused_optimizer
title: The optimiser is not fused
work:
  - {operator: '^aten::_foreach_(lerp|mul|addcmul|sqrt|div|add|addcdiv)_?$', beside: '^aten::_foreach_lerp_$'}
# For each FP32 parameter, fused Adam moves 28 bytes, and its eight separate operators 80.
remains: 28 / 80
fuses: true
evidence: Its separate passes over the parameters take {gpu_share} of the GPU time
advice: Give Adam or AdamW the argument fused=True.
