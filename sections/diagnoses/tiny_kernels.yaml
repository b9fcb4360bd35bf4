id: tiny_kernels
title: Many tiny kernels
work:
  - {kernel: '^(?!triton_)', when: mean < 5000}
when: count >= 100
remains: 1 / 2
fuses: true
assumes: this halves their number.
evidence: "{count} launches of under 5 us take {gpu_share} of the GPU time"
advice: Fuse them.
advice_for_pytorch: Fuse them, as torch.compile does.
