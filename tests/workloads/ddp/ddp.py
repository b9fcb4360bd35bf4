import sys
import time

import torch
import torch.distributed as dist
import train
from train import DEV, GPT, get_batch

train.L = 4
train.B = 4
dist.init_process_group(sys.argv[1])
fix = ["sdpa", "gelu", "pad"]
with torch.device(DEV):
    model = GPT(fix)
model = torch.nn.parallel.DistributedDataParallel(model, broadcast_buffers=False)
opt = torch.optim.AdamW(model.parameters(), lr=3e-4)
for step in range(int(sys.argv[2])):
    if step == 3:
        start = time.time()
    x, y = get_batch(fix)
    with torch.autocast(DEV, torch.bfloat16):
        loss = model(x, y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    last = loss.item()
print("RESULT rank", dist.get_rank(), (time.time() - start) / (step - 2) * 1e3, "ms/step", flush=True)
dist.destroy_process_group()
