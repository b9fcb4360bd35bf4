"""Data-parallel training in which rank 1 is slow: torchrun --nproc-per-node 2 uneven.py STEPS host|gpu|even

The ranks may share one GPU, so they talk through Gloo.
"""

import sys
import time

import torch
from torch import nn

torch.distributed.init_process_group("gloo")
STEPS, CAUSE = int(sys.argv[1]), sys.argv[2] if torch.distributed.get_rank() == 1 else "even"
layers = nn.Sequential(*(part for _ in range(6) for part in (nn.Linear(256, 256), nn.ReLU()))).cuda()
model = nn.parallel.DistributedDataParallel(layers)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
x, square = torch.randn(4096, 256, device="cuda"), torch.randn(4096, 4096, device="cuda")


def write_log() -> None:
    time.sleep(0.02)


for step in range(STEPS):
    if step == 10:
        print("running", flush=True)
        start = time.perf_counter()
    if CAUSE == "host":
        write_log()
    for _ in range(7 * (CAUSE == "gpu")):
        square @ square
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()
torch.cuda.synchronize()
print(f"{1000 * (time.perf_counter() - start) / (STEPS - 10):.2f} ms a step")
torch.distributed.destroy_process_group()
