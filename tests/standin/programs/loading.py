"""A loop that waits for slow data-loading workers."""

import time

import torch

# PyTorch must load its own C++ library before the stand-in loads the system's.
# isort: split
import driver


class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 120

    def __getitem__(self, index):
        time.sleep(0.03)  # the line
        return index


for _ in torch.utils.data.DataLoader(Slow(), num_workers=2):
    driver.launch()
    driver.launch()
    driver.cuda.cuCtxSynchronize()
