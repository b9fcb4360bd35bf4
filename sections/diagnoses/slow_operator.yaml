id: slow_operator
title: "{name} is far slower than it could be"
work:
  - {kind: [product, convolution, attention, fusable, other], when: least < 0.4 and mean >= 15000}
each: operator
remains: [least / 0.8]
upper_bound: true
evidence: >-
  It{shapes} takes {gpu_share} of the GPU time, at {flops} and {bandwidth}, which is {possible} of what this GPU reaches
  at that size. The counters show {warps_busy} of the warps active, and {dram_excess} times the DRAM traffic that it needs
advice: Try contiguous inputs, another layout or other sizes, or leave it to torch.compile.
