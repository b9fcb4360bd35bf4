"""All that gpucount asks of PyTorch. The agent runs this on the main thread, and then calls `install`.

It uses the PyTorch that the program has imported. PyTorch has room for one profiler on a thread, and CUPTI for one
tool in a process. So gpucount's operator ranges make way for the program's own profiler, and that profiler does
without the GPU's activity.
"""

import atexit
import contextlib
import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]

torch: Any = sys.modules["torch"]
profiler: Any = sys.modules["torch.autograd.profiler"]

PROFILER_YIELDED = (
    "The program's torch.profiler yielded to gpucount, because CUPTI serves one tool in a process. It recorded "
    "the CPU's side, and no kernels or copies."
)
OPERATORS_YIELDED = (
    "gpucount's operators yielded to the program's own PyTorch profiler, so the launches made while that was on "
    "have no operator."
)


# The agent calls these two on the main thread, so that repeated steps run at full speed. Neither may be Python code,
# which torch.compile would trace.
mute: Function = bool
unmute: Function = bool


def allow_muting(is_allowed: bool) -> None:
    """A profiler of the program's own must see every operator."""
    global mute, unmute
    unmute = functools.partial(torch.autograd._enable_record_function, True)
    mute = functools.partial(torch.autograd._enable_record_function, not is_allowed)


class Observer:
    """Has PyTorch open an NVTX range for each operator of this thread."""

    def __init__(self, is_wanted: bool) -> None:
        self.is_wanted, self.is_on, self.may_mute = is_wanted, False, True
        self.thread = threading.get_ident()
        self.enable: Function = profiler._enable_profiler
        self.disable: Function = profiler._disable_profiler

    def is_here(self) -> bool:
        return self.is_wanted and threading.get_ident() == self.thread

    def start(self) -> None:
        if self.is_here() and not torch.autograd._profiler_enabled():
            self.is_on = False
            with contextlib.suppress(Exception):
                options = [False] * 5
                config = profiler.ProfilerConfig(profiler.ProfilerState.NVTX, *options, profiler._ExperimentalConfig())
                self.enable(config, set())
                self.is_on = True
                # Compiled code then names its own kernels too.
                profiler._run_on_profiler_start()
        if self.is_on:
            allow_muting(self.may_mute)

    def pause(self) -> None:
        if self.is_on:
            allow_muting(False)
        if self.is_here() and self.is_on:
            self.is_on = False
            with contextlib.suppress(Exception):
                unmute()
                self.disable()
                profiler._run_on_profiler_stop()

    def end(self) -> None:
        self.pause()
        self.is_wanted = False


def install(note_address: int, follows_operators: bool) -> None:
    write_note = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(note_address)
    observer = Observer(follows_operators)
    cpu, cuda = torch.autograd.ProfilerActivity.CPU, torch.autograd.ProfilerActivity.CUDA

    def without_cuda(argument: Any) -> Any:
        if not isinstance(argument, set) or cuda not in argument:
            return argument
        write_note(PROFILER_YIELDED.encode())
        return argument - {cuda} or {cpu}

    def starting(start: Function) -> Function:
        def make_way_and_start(*arguments: Any, **keywords: Any) -> Any:
            observer.pause()
            # `emit_nvtx` names no activities, and opens the same ranges as the observer.
            if observer.is_here() and arguments[1:] != (set(),):
                write_note(OPERATORS_YIELDED.encode())
            return start(*map(without_cuda, arguments), **{key: without_cuda(it) for key, it in keywords.items()})

        return make_way_and_start

    def stopping(stop: Function) -> Function:
        def stop_and_go_on(*arguments: Any, **keywords: Any) -> Any:
            try:
                return stop(*arguments, **keywords)
            finally:
                observer.start()

        return stop_and_go_on

    def tracing(start: Function) -> Function:
        def show_operators_and_start() -> Any:
            observer.may_mute = False
            if observer.is_on:
                allow_muting(False)
                unmute()
            return start()

        return show_operators_and_start

    def unless_observing(stop: Function) -> Function:
        return lambda: None if observer.is_on else stop()

    wrappers: dict[str, Callable[[Function], Function]] = {
        "_prepare_profiler": starting,
        "_enable_profiler": starting,
        "_enable_profiler_legacy": starting,
        "_disable_profiler": stopping,
        "_disable_profiler_legacy": stopping,
        "_run_on_profiler_stop": unless_observing,
        "_enable_execution_trace_observer": tracing,
    }
    modules = ("autograd", "autograd.profiler", "autograd.profiler_legacy", "profiler.profiler")
    for module in (sys.modules.get(f"torch.{name}") for name in modules):
        for name, wrap in wrappers.items():
            if hasattr(module, name):
                setattr(module, name, wrap(getattr(module, name)))
    atexit.register(observer.end)
    # Data-loading workers launch nothing, and must keep their speed.
    os.register_at_fork(after_in_child=observer.end)
    observer.start()
