"""The stand-in driver's kernel `foo`, for scripts."""

import ctypes
import functools
import os

cuda, word = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64
context, module, cell, one = word(), word(), word(), word(1)
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
cuda.cuModuleLoad(ctypes.byref(module), os.environb[b"STANDIN_FOLDER"] + b"/kernels.so")
cuda.cuMemAlloc_v2(ctypes.byref(cell), word(8))
parameters = (word * 3)(*map(ctypes.addressof, [cell, one, one]))


@functools.cache
def function(name):
    found = word()
    cuda.cuModuleGetFunction(ctypes.byref(found), module, name.encode())
    return found


foo = function("foo")


def launch(stream=None):
    cuda.cuLaunchKernel(foo, 1, 1, 1, 32, 1, 1, 0, stream, parameters, None)
