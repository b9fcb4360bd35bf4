id: pageable_copies
title: Copies of pageable memory
work:
  - {copy: pageable}
remains: 1 / 2
assumes: this halves their time.
evidence: They take {share} of the time
advice: Allocate with cudaMallocHost, or keep the data on the GPU.
advice_for_pytorch: Use pin_memory=True, or keep the data on the GPU.
