"""Runs a small compiled network for 300 steps, and prints "result ok" if its output is finite.

    python3 compiled.py torch|jax
"""

import sys

STEPS = 300


def with_torch():
    import torch

    layers = [torch.nn.Linear(2048, 2048), torch.nn.GELU(), torch.nn.LayerNorm(2048)]
    model = torch.compile(torch.nn.Sequential(*layers).cuda().bfloat16())
    values = torch.randn(4096, 2048, device="cuda", dtype=torch.bfloat16)
    with torch.no_grad():
        for _ in range(STEPS):
            output = model(values)
    return bool(output.isfinite().all())


def with_jax():
    import jax
    import jax.numpy as jnp

    step = jax.jit(lambda values, weights: jax.nn.softmax(jnp.tanh(values @ weights)))
    values = weights = jnp.ones((2048, 2048))
    for _ in range(STEPS):
        values = step(values, weights)
    return bool(jnp.isfinite(values).all())


right = globals()[f"with_{sys.argv[1]}"]()
print("result ok" if right else "result WRONG")
sys.exit(not right)
