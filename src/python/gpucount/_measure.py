"""Measures a function in the running interpreter."""

import ctypes
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterable

from ._command import Error, binary, environment, request
from ._report import Report, Scratch

Action = Callable[[], object]

# The agent's library is loaded once, and takes one measurement at a time.
agents: list[ctypes.CDLL] = []
busy = threading.Lock()


def run_passes(agent: ctypes.CDLL, folder: bytes, name: str, function: Action, reset: Action | None) -> list[float]:
    """Returns how long each call took on the host."""
    times = []
    try:
        for index in map(ctypes.c_size_t, range(agent.gpucount_open(folder, name.encode()))):
            if reset is not None:
                reset()
            if agent.gpucount_begin(index):
                start = time.perf_counter()
                function()
                times.append(time.perf_counter() - start)
                agent.gpucount_end(index)
    finally:
        agent.gpucount_close()
    return times


def measure_once(function: Action, flags: list[str], reset: Action | None) -> tuple[Scratch, list[float]]:
    scratch, name, times = Scratch(), getattr(function, "__name__", "function"), []
    fixed = ["--replay-mode=range", "--cache-control=none", "--log-file", os.devnull]
    words = [binary(), *flags, *fixed, scratch.flag, f"--for-function={name}"]
    pipe = subprocess.PIPE
    # In a session of its own, it is not ended by the Ctrl-C that ends the function.
    process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, env=environment(), start_new_session=True)
    try:
        assert process.stdout is not None
        folder, library = (process.stdout.readline().removesuffix(b"\n") for _ in range(2))
        if library:
            if not agents:
                agents.append(ctypes.CDLL(os.fsdecode(library)))
            times = run_passes(agents[0], folder, name, function, reset)
    finally:
        said = process.communicate(b"\n")[1]
    if process.returncode not in (0, 3):
        raise Error(said.decode(errors="replace").strip())
    return scratch, times


def measure(
    function: Action,
    sections: Iterable[str] | str = (),
    metrics: Iterable[str] | str = (),
    reset: Action | None = None,
) -> Report:
    """Counts all GPU work of a function as one range, by calling it once for each pass, after `reset`.

    The default is SpeedOfLight and `flop_tensor`. This thread must have used CUDA before. If the first
    call is much slower than the others, as when it compiles or tunes, all passes are made again.
    """
    if "GPUCOUNT_RUN" in os.environ:
        raise Error("this process already runs under gpucount, which holds the counters")
    if not busy.acquire(blocking=False):
        raise Error("another measurement is in progress in this process")
    try:
        flags = request(sections, metrics) or request("SpeedOfLight", "flop_tensor")
        scratch, times = measure_once(function, flags, reset)
        if len(times) > 1 and times[0] > 3 * max(times[1:]) + 0.02:
            scratch, _ = measure_once(function, flags, reset)
        return scratch.report()
    finally:
        busy.release()
