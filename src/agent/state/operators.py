"""Has PyTorch open an NVTX range for each operator. The agent runs this on the main thread.

It uses the PyTorch that the program has imported, and steps aside for the program's own profiler.
"""

import atexit
import contextlib
import sys
from collections.abc import Callable
from typing import Any

torch: Any = sys.modules["torch"]
profiler: Any = sys.modules["torch.autograd.profiler"]
following: bool = False


def stop() -> None:
    global following
    if following:
        following = False
        with contextlib.suppress(RuntimeError):
            profiler._disable_profiler()


def after_stopping(start: Callable[..., Any]) -> Callable[..., Any]:
    def stop_and_start(*arguments: Any, **keywords: Any) -> Any:
        stop()
        return start(*arguments, **keywords)

    return stop_and_start


if not torch.autograd._profiler_enabled():
    options = [False] * 5
    config = profiler.ProfilerConfig(profiler.ProfilerState.NVTX, *options, profiler._ExperimentalConfig())
    profiler._enable_profiler(config, set())
    following = True
    atexit.register(stop)
    for name in ("_enable_profiler", "_prepare_profiler"):
        setattr(profiler, name, after_stopping(getattr(profiler, name)))
    # Compiled code then names its own kernels too.
    profiler._run_on_profiler_start()
