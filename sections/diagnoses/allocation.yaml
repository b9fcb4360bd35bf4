id: allocation
title: Memory is allocated and freed in every step
gaps: allocating
evidence: "Those calls take {time} of a step, and freeing also waits for the GPU"
advice: Allocate once, outside the loop, or take memory from a pool with cudaMallocAsync.
advice_for_pytorch: >-
  Let PyTorch keep its cache: remove torch.cuda.empty_cache() from the loop. If there is none, the GPU's memory is
  nearly full or sizes keep changing.
