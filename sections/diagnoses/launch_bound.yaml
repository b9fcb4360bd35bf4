id: launch_bound
title: Bound by launches
gaps: launching
# Less idle time is hard to avoid or may be the tracing's own, and a graph cannot span a wait.
when: idle >= if(is_rough, 60, 15) and waits <= max(4, launches / 100)
evidence: The host needs {time} for the {launches} launches of a step. In all, the GPU idles for {idle} of the step
advice: Launch the sequence as a CUDA graph, or give each launch more work.
advice_for_pytorch: 'Replay the step as a CUDA graph: torch.compile(mode="reduce-overhead") or torch.cuda.graph, with fixed shapes.'
