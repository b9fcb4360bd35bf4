"""Runs a model whose layers launch a kernel, fed by workers, and then traces and profiles a step itself."""

import ctypes
import time

import torch

# PyTorch must load its own C++ library before the stand-in loads the system's.
# isort: split
import driver

torch.library.define("test::layer", "(Tensor x) -> Tensor")


@torch.library.impl("test::layer", "cpu")
def layer(x):
    driver.launch()
    return x + 1


class Layer(torch.nn.Module):
    def forward(self, x):
        return torch.ops.test.layer(x)


model = torch.nn.Sequential(*(Layer() for _ in range(40)))
total = 0
for batch in torch.utils.data.DataLoader(range(30), num_workers=2):
    # A new handle for the same kernel, as cuDNN makes for each length of a sequence.
    driver.cuda.cuModuleGetFunction(ctypes.byref(driver.foo), driver.module, b"foo")
    total += model(batch).item()
    # The agent follows no loop that is over in a moment, as this one is on a fast machine.
    time.sleep(0.01)
trace = torch.profiler.ExecutionTraceObserver().register_callback("trace.json")
trace.start()
model(batch)
trace.stop()
trace.unregister_callback()
with open("trace.json") as file:
    print(file.read().count('"name": "test::layer"'), "traced")
with torch.profiler.profile() as events:
    model(batch)
print(total, [it.count for it in events.key_averages() if it.key == "test::layer"])
