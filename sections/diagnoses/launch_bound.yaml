id: launch_bound
title: Bound by launches
gaps: launching
# Less than this is hard to avoid.
when: share >= 15
evidence: The GPU idles for {share} of the time while the host launches the next kernel, in gaps of {mean}
advice: Launch the sequence as a CUDA graph, wait less often, or give each launch more work.
advice_for_pytorch: 'Replay the step as a CUDA graph: torch.compile(mode="reduce-overhead") or torch.cuda.graph, with fixed shapes.'
