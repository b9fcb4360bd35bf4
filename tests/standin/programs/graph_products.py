"""Trains a compiled model with an odd number of classes in a CUDA graph. Each of its products launches a kernel."""

import ctypes
from collections import OrderedDict

import torch
from torch._inductor.select_algorithm import extern_kernels

# PyTorch must load its own C++ library before the stand-in loads the system's.
# isort: split
from driver import cuda, function, parameters, word

kernel, stream, graph, executable = function("product"), word(), word(), word()
cuda.cuStreamCreate(ctypes.byref(stream), 1)


def launch(*arguments, **keywords):
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream, parameters, None)


extern_kernels.mm = extern_kernels.addmm = launch
layers = OrderedDict(body=torch.nn.Linear(128, 256), act=torch.nn.ReLU(), head=torch.nn.Linear(256, 1001, bias=False))
model, x = torch.compile(torch.nn.Sequential(layers).bfloat16(), fullgraph=True), torch.ones(512, 128).bfloat16()
cuda.cuStreamBeginCapture_v2(stream, 0)
model(x).sum().backward()
cuda.cuStreamEndCapture(stream, ctypes.byref(graph))
cuda.cuGraphInstantiateWithFlags(ctypes.byref(executable), graph, word(0))
for _ in range(100):
    cuda.cuGraphLaunch(executable, stream)
    cuda.cuCtxSynchronize()
