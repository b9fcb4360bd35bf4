id: recompiling
title: Compiling keeps coming back
gaps: computing
stack: >-
  triton/(compiler/|backends/\w+/compiler|runtime/(autotuner|build))|torch/_dynamo/(convert_frame|symbolic_convert|output_graph)|torch/_inductor/(compile_fx|codecache|select_algorithm)|jax/_src/(compiler|interpreters/)|cupy/cuda/compiler|numba/.*(compiler|dispatcher)
evidence: Compiling or tuning, in pauses of {mean}, takes {share} of the time
advice: >-
  Stop what is compiled from changing: pass a varying size as an argument and not as a constant (tl.constexpr, a static
  argument), use torch.compile(dynamic=True), or pad sizes to a few fixed ones.
