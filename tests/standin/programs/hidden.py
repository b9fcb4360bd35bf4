"""A model whose layers launch a kernel each, run in a way that hides its modules: hidden.py WAY

`small` has two layers and `large` six.
"""

import ctypes
import sys
import time
from collections import OrderedDict

import torch
from torch.utils.checkpoint import checkpoint

# PyTorch must load its own C++ library before the stand-in loads the system's.
# isort: split
import driver

stream = None


@torch.library.custom_op("test::layer", mutates_args=())
def layer(x: torch.Tensor) -> torch.Tensor:
    driver.launch(stream)
    return x + 1


layer.register_fake(torch.empty_like)
layer.register_autograd(lambda context, gradient: layer(gradient))


class Layer(torch.nn.Module):
    def forward(self, x):
        return layer(x)  # the line


class Checkpointed(torch.nn.Sequential):
    def forward(self, x):
        for each in (*self.small, *self.large):
            x = checkpoint(each, x, use_reentrant=sys.argv[1] == "reentrant")
        return x


def layers(count):
    return torch.nn.Sequential(*(Layer() for _ in range(count)))


def captured():
    global stream
    stream, graph, executable = driver.word(), driver.word(), driver.word()
    driver.cuda.cuStreamCreate(ctypes.byref(stream), 1)
    driver.cuda.cuStreamBeginCapture_v2(stream, 0)
    model(x)
    driver.cuda.cuStreamEndCapture(stream, ctypes.byref(graph))
    driver.cuda.cuGraphInstantiateWithFlags(ctypes.byref(executable), graph, driver.word(0))
    return lambda: driver.cuda.cuGraphLaunch(executable, stream)


def training(forward):
    def step():
        with torch.profiler.record_function("train"):
            forward(x).sum().backward()

    return step


parts = OrderedDict(small=layers(2), large=layers(6))
model, x = torch.nn.Sequential(parts), torch.ones(3, requires_grad=True)
step = {
    "graph": captured,
    "compiled": lambda: training(torch.compile(model, fullgraph=True)),
    "reentrant": lambda: training(Checkpointed(parts)),
    "checkpointed": lambda: training(Checkpointed(parts)),
}[sys.argv[1]]()
for _ in range(200):
    step()
    driver.cuda.cuCtxSynchronize()
    time.sleep(0.002)
print("graphs", torch._dynamo.utils.counters["stats"]["unique_graphs"])
