"""Runs a loop whose step a seed makes up of launches, graphs, copies and waits: loops.py SEED SECONDS

It prints what it did as JSON.
"""

import collections
import ctypes
import functools
import json
import random
import sys
import time

from driver import cell, cuda, function, word

chance, microseconds, stream = random.Random(int(sys.argv[1])), word(50), word()
parameters, result = (word * 3)(*map(ctypes.addressof, [cell, microseconds, microseconds])), word()
cuda.cuStreamCreate(ctypes.byref(stream), 1)


def launch(names):
    for name in names:
        cuda.cuLaunchKernel(function(name), 1, 1, 1, 32, 1, 1, 0, stream, parameters, None)


def captured(names):
    graph, executable = word(), word()
    cuda.cuStreamBeginCapture_v2(stream, 0)
    launch(names)
    cuda.cuStreamEndCapture(stream, ctypes.byref(graph))
    cuda.cuGraphInstantiateWithFlags(ctypes.byref(executable), graph, word(0))
    return lambda: cuda.cuGraphLaunch(executable, stream)


def layers():
    return [f"stage_{it}" for it in chance.choices("abcd", k=chance.randint(1, 4))] * chance.choice([1, 1, 3])


parts = [layers() for _ in range(chance.randint(1, 4))]
marked = chance.choice(parts)
marked.insert(chance.randint(0, len(marked)), "stage_once")
# Programs run a few steps before they capture one.
plain_steps = chance.choice([0, 0, 3])
for _ in range(plain_steps):
    for part in parts:
        launch(part)
cuda.cuCtxSynchronize()
graphed = [chance.random() < 0.5 for _ in parts]
step = [captured(part) if is_graph else functools.partial(launch, part) for part, is_graph in zip(parts, graphed)]
others = {
    "copy": lambda: cuda.cuMemcpyDtoH_v2(ctypes.byref(result), cell, word(8)),
    "fill": lambda: cuda.cuMemsetD8Async(cell, 0, word(8), stream),
    "sleep": lambda: time.sleep(0.001),
}
extras = chance.sample(sorted(others), chance.randint(0, 3))
for name in extras:
    step.insert(chance.randint(0, len(step)), others[name])

steps, start = 0, time.perf_counter()
while time.perf_counter() < start + float(sys.argv[2]):
    for action in step:
        action()
    cuda.cuCtxSynchronize()
    steps += 1
each = collections.Counter(name for part in parts for name in part)
done = {"steps": steps, "step_time": 1e9 * (time.perf_counter() - start) / steps, "plain_steps": plain_steps}
print(json.dumps({**done, "kernels": each, "parts": [*zip(map(len, parts), graphed)], "extras": extras}))
