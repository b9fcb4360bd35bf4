"""Small programs that update GPU memory in place, and print "result ok" if each did so once.

python3 frameworks.py triton|jax|cupy|graph|fork|spawn
"""

import multiprocessing
import sys


def with_triton():
    import torch
    import triton
    import triton.language as tl

    globals()["tl"] = tl

    @triton.jit
    def bump(pointer, amount: tl.constexpr):
        offsets = tl.program_id(0) * 256 + tl.arange(0, 256)
        tl.store(pointer + offsets, tl.load(pointer + offsets) + amount)

    values = torch.zeros(1 << 16, device="cuda")
    # Two specialisations share one name.
    for amount in (1, 2, 1, 2):
        bump[(256,)](values, amount)
    return bool((values == 6).all())


def with_jax():
    import jax
    import jax.numpy as jnp

    step = jax.jit(lambda values: values * 2 + 1, donate_argnums=0)
    values = jnp.zeros(1 << 16)
    for _ in range(4):
        values = step(values)
    return bool((values == 15).all())


def with_cupy():
    import cupy

    values = cupy.zeros(1 << 16)
    for _ in range(4):
        values += 1
    return float(values.sum()) == 4 << 16


def with_graph():
    import torch

    values = torch.zeros(1 << 16, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        values.mul_(2).add_(1)
    for _ in range(4):
        graph.replay()
    return bool((values == 15).all())


def worker():
    sys.exit(not with_cupy())


def with_workers(method):
    workers = [multiprocessing.get_context(method).Process(target=worker) for _ in range(2)]
    for process in workers:
        process.start()
    for process in workers:
        process.join()
    return all(process.exitcode == 0 for process in workers)


if __name__ == "__main__":
    case = sys.argv[1]
    right = with_workers(case) if case in ("fork", "spawn") else globals()[f"with_{case}"]()
    print("result ok" if right else "result WRONG")
    sys.exit(not right)
