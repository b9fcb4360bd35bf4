id: moves_memory
title: "{name} only moves memory"
work:
  # A product that reads each weight once cannot be fused away, and compiled code is fused already.
  - {operator: '^aten::(?!.*(mm|matmul|linear|conv|attention|einsum|_fused_))'}
each_operator: true
when: dram_busy >= 25 and tensor_busy <= 2
remains: 1 / 2
assumes: this halves its time.
evidence: It takes {gpu_share} of the GPU time, with DRAM at {dram_busy} of its peak and no tensor work
advice: Fuse it with its neighbours, as torch.compile does.
