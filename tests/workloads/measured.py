"""Measures products and a Triton kernel, and prints as JSON what each gave beside Triton's own timer.

With any argument it only launches each within a range, for a replay.
"""

import json
import sys
import time

import torch
import triton
import triton.language as tl

SECTORS = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"


@triton.jit
def double(pointer):
    offsets = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(pointer + offsets, 2 * tl.load(pointer + offsets))


def product(size):
    a, b = torch.randn(2, size, size, device="cuda", dtype=torch.bfloat16)
    return lambda: a @ b


x = torch.zeros(4096, 4096, device="cuda", dtype=torch.bfloat16)
functions = {f"product {size}": product(size) for size in (2048, 4096, 12288)}
functions["triton"] = lambda: double[(x.numel() // 1024,)](x)
if sys.argv[1:]:
    for function in functions.values():
        function()
        with torch.cuda.nvtx.range("measured"):
            function()
    sys.exit(torch.cuda.synchronize())

import gpucount

results = []
for name, function in functions.items():
    function()
    start = time.perf_counter()
    report = gpucount.measure(function, sections="SpeedOfLight", metrics=["flop_tensor", SECTORS])
    seconds, values = time.perf_counter() - start, report.launches[0]["metrics"]
    timer = 1e6 * triton.testing.do_bench(function, return_mode="median")
    results.append({"name": name, "seconds": seconds, "timer": timer, "metrics": values, "kernels": report.kernels})
print(report, gpucount.measure(function, source=True).source_view(), file=sys.stderr)
print(json.dumps(results))
