"""Multiplies large matrices with cuBLAS, in each type that the tensor cores take and in FP32.

Each product lies in an NVTX range with the name of its type, within the range "product".
"""

import torch

SIDE = 8192


def measure(name, multiply):
    multiply()
    with torch.cuda.nvtx.range("product"), torch.cuda.nvtx.range(name):
        multiply()


square = torch.randn(SIDE, SIDE, device="cuda")
half, double, byte, small = square.bfloat16(), square.double(), square.char(), square.to(torch.float8_e4m3fn)
one = torch.ones((), device="cuda")
measure("bf16", lambda: half @ half)
measure("fp32", lambda: square @ square)
measure("fp64", lambda: double @ double)
measure("int8", lambda: torch._int_mm(byte, byte.T))
measure("fp8", lambda: torch._scaled_mm(small, small.T, one, one, out_dtype=torch.bfloat16))
torch.cuda.synchronize()
print("result ok")
