id: tiny_kernels
title: Many tiny kernels
work:
  - {kernel: ., when: mean < 5000}
when: count >= 100
remains: 1 / 2
assumes: this halves their time.
evidence: "{count} launches of under 5 us take {gpu_share} of the GPU time"
advice: Fuse them.
advice_for_pytorch: Fuse them, as torch.compile does.
