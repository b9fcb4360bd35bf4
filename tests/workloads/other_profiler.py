"""Runs a workload's marked part under another profiler, with its summary: other_profiler.py NAME SCRIPT ARGUMENT..."""

import runpy
import sys

import torch

if sys.argv[1] == "proton":
    from triton import profiler as proton

    torch.cuda.profiler.start = lambda: proton.start("proton", context="python")
    torch.cuda.profiler.stop = proton.finalize
else:
    profile = torch.profiler.profile(record_shapes=True, with_stack=True)
    torch.cuda.profiler.start = profile.start
    torch.cuda.profiler.stop = lambda: (profile.stop(), profile.key_averages().table(row_limit=10))
sys.argv = sys.argv[2:]
runpy.run_path(sys.argv[0], run_name="__main__")
