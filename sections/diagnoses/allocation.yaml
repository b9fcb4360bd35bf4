id: allocation
title: Idle while the host allocates and frees memory
gaps: allocating
evidence: The GPU idles for {share} of the time during those calls, in gaps of {mean}
advice: Allocate once, outside the loop, or take memory from a pool with cudaMallocAsync.
advice_for_pytorch: >-
  Let PyTorch keep its cache: remove torch.cuda.empty_cache() from the loop. If there is none, the GPU's memory is
  nearly full or sizes keep changing.
