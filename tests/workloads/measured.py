"""Measures a product three times and a Triton kernel once. Prints the counts as JSON, and the times."""

import json
import sys
import time

import gpucount
import torch
import triton
import triton.language as tl


@triton.jit
def double(pointer):
    offsets = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(pointer + offsets, 2 * tl.load(pointer + offsets))


def count(function, name, **request):
    start = time.perf_counter()
    report = gpucount.measure(function, **request)
    print(f"{time.perf_counter() - start:.2f} s to measure {name}", file=sys.stderr)
    return report.launches[0]["metrics"][name]["value"]


a, b = torch.randn(2, 4096, 4096, device="cuda", dtype=torch.bfloat16)
(a @ b).sum().item()
products = [count(lambda: a @ b, "flop_tensor") for _ in range(3)]
name = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"
sectors = count(lambda: double[(a.numel() // 1024,)](a), name, sections="SpeedOfLight", metrics=name)
print(json.dumps({"products": products, "sectors": sectors}))
