id: host_computes
title: Idle while the host computes
gaps: computing
evidence: The GPU idles for {share} of the time while the host runs its own code or sleeps, in gaps of {mean}
advice: "Overlap that work with the GPU's: queue the next kernels before it, or move it to a thread."
advice_for_pytorch: >-
  See what runs before that line. If it loads data, use workers. If it compiles or collects garbage, make that rarer.
  If it follows .item() or .cpu(), queue the next work first.
