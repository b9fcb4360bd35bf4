"""Tells an overview what Python does while the GPU waits. The agent runs this, and then calls `watch_host`.

A thread of its own waits in the agent, without the interpreter's lock, until there is something to do.
"""

import _thread
import ctypes
import gc
import os
import sys
import types
from collections.abc import Callable

# What the agent can ask for. Any other number is the thread whose stack it wants.
REST, DESCRIBE, STOP_DESCRIBING, MUTE_THREADS, FOLLOW_THREADS = range(5)
NEW_THREAD = 1 << 63
# A thread that runs Python must hand the lock over within this many seconds, or its stack is that of a later line.
SWITCH_INTERVAL = 1e-4

# pytorch.py, which shares this namespace, replaces these.
follow_threads: "Callable[[int | None, bool | None], None] | None" = None
describe: "Callable[[str | None], bool] | None" = None


def stack_of(thread: int, main_thread: int) -> str:
    """Innermost first. Of a library's frames in a row, one for each folder."""
    frames = sys._current_frames()
    frame = frames.get(thread) or frames.get(main_thread)
    lines, inner = [], None
    while frame:
        file = frame.f_code.co_filename
        folder = os.path.dirname(file) if "-packages/" in file or "/lib/python" in file else None
        if (folder is None or folder != inner) and not file.startswith("<frozen"):
            lines.append(f"{file}:{frame.f_lineno} {frame.f_code.co_name}")
        frame, inner = frame.f_back, folder
    return "\n".join(lines[:100])


def watch_host(wait_address: int, stack_address: int, file_address: int, collection_address: int) -> None:
    function = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_char_p)
    wait, note_stack, note_file = map(function, (wait_address, stack_address, file_address))
    main_thread = _thread.get_ident()
    path = os.path.join(os.environ["GPUCOUNT_RUN"], f"{os.getpid()}.operators")

    def serve() -> None:
        own_interval, files = None, 0
        while True:
            order = wait(b"")
            if order == DESCRIBE:
                files += 1
                if describe:
                    describe(f"{path}{files}.json")
            elif order == STOP_DESCRIBING:
                if describe and describe(None):
                    note_file(os.fsencode(f"{path}{files}.json"))
            elif order in (MUTE_THREADS, FOLLOW_THREADS):
                if follow_threads:
                    follow_threads(None, order == FOLLOW_THREADS)
            elif order & NEW_THREAD:
                if follow_threads:
                    follow_threads(order - NEW_THREAD, None)
            elif order != REST:
                note_stack(stack_of(order, main_thread).encode(errors="replace"))
                if sys.getswitchinterval() > 2 * SWITCH_INTERVAL:
                    own_interval = sys.getswitchinterval()
                    sys.setswitchinterval(SWITCH_INTERVAL)
            elif own_interval and sys.getswitchinterval() < 2 * SWITCH_INTERVAL:
                sys.setswitchinterval(own_interval)

    # The callback must not be Python code, which torch.compile would trace.
    gc.callbacks.append(ctypes.PYFUNCTYPE(None, ctypes.c_wchar_p, ctypes.py_object)(collection_address))
    # gevent's and eventlet's threads share one real thread, which `wait` would block.
    if isinstance(_thread.start_new_thread, types.BuiltinFunctionType):
        _thread.start_new_thread(serve, ())
