"""Uses PyTorch's own profilers in each way that people do. The CPU build will do."""

import os
import threading

import torch
from torch.autograd import profiler_legacy
from torch.profiler import ProfilerActivity, profile, schedule

# isort: split
import driver

x = torch.ones(4, 4)


def work():
    driver.launch()
    return x @ x


def products(events):
    return sum(event.count for event in events.key_averages() if event.key == "aten::mm")


def plainly(activities=(ProfilerActivity.CPU,)):
    with profile(activities=list(activities)) as events:
        work()
    print("products", products(events))


def scheduled():
    seen = []
    turns = schedule(wait=1, warmup=1, active=2, repeat=2)
    with profile(schedule=turns, on_trace_ready=lambda events: seen.append(products(events))) as events:
        for _ in range(8):
            work()
            events.step()
    print("scheduled", seen)


def legacy():
    with profiler_legacy.profile() as events:
        work()
    print("legacy", products(events))


def on_a_worker():
    worker = threading.Thread(target=lambda: (driver.cuda.cuCtxSetCurrent(driver.context), plainly()))
    worker.start()
    worker.join()


def with_cuda():
    profiler = torch.autograd.profiler
    config = profiler.profile(use_kineto=True).config()
    activities = {ProfilerActivity.CPU, ProfilerActivity.CUDA}
    profiler._prepare_profiler(config, activities)
    profiler._enable_profiler(config, activities)
    work()
    print("with CUDA", sum(event.name() == "aten::mm" for event in profiler._disable_profiler().events()))


def forked():
    if os.fork() == 0:
        os._exit(torch.autograd._profiler_enabled())
    print("worker", os.wait()[1])


for way in (on_a_worker, plainly, legacy, scheduled, with_cuda, forked):
    way()
driver.cuda.cuCtxSynchronize()
