"""Two epochs of training and evaluation, whose step is the first part of a training step."""

import time

from driver import cuda, function, parameters


def loop(steps, names):
    for _ in range(steps):
        for name in names:
            cuda.cuLaunchKernel(function(name), 1, 1, 1, 32, 1, 1, 0, None, parameters, None)
        cuda.cuCtxSynchronize()
        time.sleep(0.002)


forward = ["count_threads"] + 30 * ["foo"]
for _ in range(2):
    loop(150, forward + 60 * ["spin_fma"])
    loop(400, forward)
