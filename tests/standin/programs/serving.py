"""Serves a model until the file `stop` appears: serving.py main|thread|graph|profiler

With `profiler` it first profiles a request itself.
"""

import ctypes
import dis
import os
import sys
import threading
import time
from collections import OrderedDict

import torch

# PyTorch must load its own C++ library before the stand-in loads the system's.
# isort: split
import driver

stream = None


@torch.library.custom_op("test::layer", mutates_args=())
def layer(x: torch.Tensor) -> torch.Tensor:
    driver.launch(stream)
    return x + 1


class Layer(torch.nn.Module):
    def forward(self, x):
        return layer(x)


def serve(request):
    request()
    open("up", "w").close()
    while not os.path.exists("stop"):
        request()
        driver.cuda.cuCtxSynchronize()
        time.sleep(0.002)


def serve_beside_a_sleeping_thread():
    driver.cuda.cuCtxSetCurrent(driver.context)
    serve(lambda: model(x))
    for _ in range(50):
        model(x)
        time.sleep(0.01)
    assert not any("INSTRUMENTED" in it.opname for it in dis.get_instructions(Layer.forward, adaptive=True))
    print("no hook is left")


parts = {"small": 2, "large": 6}
model = torch.nn.Sequential(
    OrderedDict((k, torch.nn.Sequential(*(Layer() for _ in range(n)))) for k, n in parts.items())
)
x = torch.ones(3)
if sys.argv[1] == "graph":
    stream, graph, executable = driver.word(), driver.word(), driver.word()
    driver.cuda.cuStreamCreate(ctypes.byref(stream), 1)
    driver.cuda.cuStreamBeginCapture_v2(stream, 0)
    model(x)
    driver.cuda.cuStreamEndCapture(stream, ctypes.byref(graph))
    driver.cuda.cuGraphInstantiateWithFlags(ctypes.byref(executable), graph, driver.word(0))
    serve(lambda: driver.cuda.cuGraphLaunch(executable, stream))
elif sys.argv[1] == "thread":
    worker = threading.Thread(target=serve_beside_a_sleeping_thread)
    worker.start()
    worker.join()
else:
    if sys.argv[1] == "profiler":
        # The build for the CPU drops CUDA from the activities that torch.profiler is given.
        profiler, kinds = torch.autograd.profiler, torch.profiler.ProfilerActivity
        arguments = profiler.profile(use_kineto=True).config(), {kinds.CPU, kinds.CUDA}
        profiler._prepare_profiler(*arguments)
        profiler._enable_profiler(*arguments)
        model(x)
        profiler._disable_profiler()
    serve(lambda: model(x))
print("result ok")
