id: moves_memory
title: Chains of operators only move memory
work:
  - {kind: fusable, operator: '^aten::', when: least_fused < 1}
  # Without shapes. A product that reads each weight once cannot be fused away.
  - operator: '^aten::(?!.*(mm|matmul|linear|conv|attention|einsum|_fused_|_foreach_))'
    kernel: '^(?!triton_)'
    when: has_shapes == 0 and dram_busy >= 25 and tensor_busy <= 2
# A compiler's kernels reach about four fifths of a plain copy's rate.
remains: [least_fused / 0.8, 1 / 2]
fuses: true
# Compiling takes time, and gains a few percent on almost any model.
worth: 8
changes_results: true
evidence: "{count} launches that pass their results through memory take {gpu_share} of the GPU time"
advice: Fuse them, with model = torch.compile(model).
