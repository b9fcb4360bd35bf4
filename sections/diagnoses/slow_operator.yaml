id: slow_operator
title: "{name} is far slower than it could be"
work:
  - {kind: [product, convolution, attention, fusable, other], when: least < 0.4 and mean >= 15000}
each: operator
remains: [least / 0.8]
upper_bound: true
evidence: >-
  Its calls{shapes} take {gpu_share} of the GPU time, and reach {possible} of this GPU's best rate for their size. The
  counters show {warps_busy} of the warps active, and {dram_excess} times the DRAM traffic that they need
advice: Try contiguous inputs, another layout or other sizes, or leave it to torch.compile.
