"""Measures a function in the running interpreter."""

import contextlib
import ctypes
import os
import subprocess
import threading
from collections.abc import Callable, Iterable
from typing import IO

from ._command import Error, binary, environment, request
from ._report import AS_JSON, Report, Scratch

Action = Callable[[], object]

# The agent's library is loaded once, and takes one measurement at a time.
agents: list[ctypes.CDLL] = []
busy = threading.Lock()


def make_calls(agent: ctypes.CDLL, folder: bytes, name: str, function: Action, reset: Action | None) -> None:
    agent.gpucount_open(folder, name.encode())
    while agent.gpucount_needs_call():
        if reset is not None:
            reset()
        agent.gpucount_begin()
        function()
        agent.gpucount_end()


def let_go(supervisor: IO[bytes]) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(supervisor.fileno(), b"\n")


def collect(function: Action, flags: list[str], reset: Action | None) -> Report:
    scratch, name = Scratch(), getattr(function, "__name__", "function")
    fixed = ["--replay-mode=range", *AS_JSON]
    words = [binary(), *flags, *fixed, scratch.flag, f"--for-function={name}"]
    pipe = subprocess.PIPE
    said: list[bytes] = []
    # In a session of its own, it is not ended by the Ctrl-C that ends the function.
    process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, env=environment(), start_new_session=True)
    assert process.stdin is not None and process.stdout is not None
    # These run in reverse. The report is made while the counters are being freed.
    with contextlib.ExitStack() as ending:
        ending.callback(lambda: said.extend(process.communicate()))
        ending.callback(lambda: agents and agents[0].gpucount_close())
        ending.callback(let_go, process.stdin)
        ending.callback(lambda: agents and agents[0].gpucount_finish())
        folder, library = (process.stdout.readline().removesuffix(b"\n") for _ in range(2))
        if library:
            if not agents:
                agents.append(ctypes.CDLL(os.fsdecode(library)))
            make_calls(agents[0], folder, name, function, reset)
    if process.returncode not in (0, 3):
        raise Error(said[1].decode(errors="replace").strip())
    return scratch.report(said[0].decode())


def measure(
    function: Action,
    sections: Iterable[str] | str = (),
    metrics: Iterable[str] | str = (),
    reset: Action | None = None,
    source: bool = False,
) -> Report:
    """Counts a function's GPU work, and each of its kernels, by calling it once for each pass, after `reset`.

    Two or more calls come first, in which it may compile and tune. The default is SpeedOfLight and `flop_tensor`.
    With `source`, two more calls give the source view, and findings get their lines. This thread must have used CUDA before.
    """
    if "GPUCOUNT_RUN" in os.environ:
        raise Error("this process already runs under gpucount, which holds the counters")
    if not busy.acquire(blocking=False):
        raise Error("another measurement is in progress in this process")
    try:
        flags = request(sections, metrics) or request("SpeedOfLight", "flop_tensor")
        return collect(function, flags + ["--page=source"] * source, reset)
    finally:
        busy.release()
