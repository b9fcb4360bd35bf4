id: pageable_copies
title: Copies of pageable memory
work:
  - {copy: pageable, when: bytes >= 65536}
remains: [least_pinned]
evidence: Each step copies {bytes} of it, which takes {share} of the time
advice: Allocate the host's buffers with cudaMallocHost, or keep the data on the GPU.
advice_for_pytorch: Use pin_memory=True in the DataLoader or on the tensor, or keep the data on the GPU.
