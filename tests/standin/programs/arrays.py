"""Launches as CuPy does: within operators, where Python runs no pending call, and without its lock."""

import functools
import sys
import time

import driver

sys.modules["cupy"] = driver


class Array:
    __neg__ = functools.partial(
        driver.cuda.cuLaunchKernel, driver.foo, 1, 1, 1, 32, 1, 1, 0, None, driver.parameters, None
    )


def later():
    time.sleep(0.01)


array = Array()
later()
for _ in range(20):
    once = -array
    twice = -array, -array
    later()
