"""Prints the rates that libraries reach on this GPU at several sizes, as counters/rates.yaml keeps them.

Each operator runs in a CUDA graph, so that its time is the GPU's alone.
"""

import time
from collections.abc import Callable

import torch
from torch.nn import functional as F


def seconds(work: Callable[[], object], count: int = 8) -> float:
    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(count):
            work()
    times = []
    for _ in range(5):
        start, end = torch.cuda.Event(True), torch.cuda.Event(True)
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1000 / count)
    return sorted(times)[2]


def show(name: str, points: list[tuple[float, float]]) -> None:
    print(f"{name}: [" + ", ".join(f"[{work:.2g}, {work / taken:.3g}]" for work, taken in points) + "]", flush=True)


def noise(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(*shape, device="cuda").to(dtype)


def product(size: int, dtype: torch.dtype, odd: int = 0) -> tuple[float, float]:
    a, b = noise(2 * size, size, dtype=dtype), noise(size + odd, size, dtype=dtype)
    return 4 * size**3, seconds(lambda: F.linear(a, b), 8 if size < 4096 else 2)


def attention(length: int, width: int, dtype: torch.dtype = torch.bfloat16) -> tuple[float, float]:
    q = noise(4, 16, length, width, dtype=dtype)
    return 4 * 64 * length**2 * width, seconds(lambda: F.scaled_dot_product_attention(q, q, q))


def stream(size: int) -> tuple[float, float]:
    # Each launch has memory of its own, so that none finds it in the cache.
    tensors = [noise(size // 4) for _ in range(9)]
    return size, seconds(lambda: [torch.neg(a, out=b) for a, b in zip(tensors[::2], tensors[1::2], strict=False)], 2) / 4


def copy(size: int) -> tuple[float, float]:
    host, device = torch.empty(size, dtype=torch.uint8, pin_memory=True), noise(size, dtype=torch.uint8)
    device.copy_(host)
    start = time.perf_counter()
    for _ in range(8):
        device.copy_(host)
    return size, (time.perf_counter() - start) / 8


SIZES = (128, 256, 512, 1024, 2048, 4096)
for name, dtype in ("float64", torch.float64), ("float32", torch.float32), ("tf32", torch.float32), ("half", torch.bfloat16):
    torch.set_float32_matmul_precision("high" if name == "tf32" else "highest")
    show(name, [product(size, dtype) for size in SIZES])
    if name in ("tf32", "half"):
        show(f"{name}_unaligned", [product(size, dtype, odd=1) for size in SIZES])
show("attention", [attention(length, 64) for length in (128, 256, 512, 1024, 2048, 4096)])
show("attention_128", [attention(length, 128) for length in (128, 512, 2048)])
show("attention_wide", [attention(length, 512) for length in (128, 512, 2048)])
show("attention_float32", [attention(length, 64, torch.float32) for length in (128, 512, 2048)])
show("memory", [stream(1 << power) for power in (12, 18, 20, 22, 24, 26, 28, 30)])
show("bus", [copy(1 << power) for power in (12, 16, 20, 24, 27)])
