id: slow_kernel
title: "{name} leaves the GPU underused"
work:
  # A collective spends its time waiting for other ranks.
  - {kernel: '^(?!.*nccl)', when: has_shapes == 0 and mean >= 20000 and most_busy < 25}
each: kernel
remains: [most_busy / 60]
upper_bound: true
assumes: its busiest unit can reach 60%.
evidence: It takes {gpu_share} of the GPU time, with its busiest unit at {most_busy} and {warps_busy} of the warps active
advice: Replay it to see what it waits for.
