"""Tells the agent what Python does while the GPU waits. The agent runs this, and then calls `watch_host`.

A thread of its own waits in the agent, without the interpreter's lock, until there is something to do.
"""

import _thread
import ctypes
import gc
import os
import sys
import types
from collections.abc import Callable

# What the agent can ask for.
REST, DESCRIBE, STOP_DESCRIBING, MUTE_THREADS, FOLLOW_THREADS, READ_STACK, READ_LAUNCH = range(7)
NEW_THREAD = 1 << 63
# A thread that runs Python must hand the lock over within this many seconds, or its stack is that of a later line.
SWITCH_INTERVAL = 1e-4

# pytorch.py and workers.py, which share this namespace, replace these.
follow_threads: "Callable[[int | None, bool | None], None]" = lambda new, follows: None
describe: "Callable[[], object]" = bool
stop_describing: "Callable[[], str | None]" = lambda: None
ask_worker: "Callable[[], object]" = bool
worker_stack: "Callable[[], bytes]" = bytes


def watch_host(
    wait_address: int, stack_address: int, launch_address: int, file_address: int, collection_address: int
) -> None:
    wait, note_file = map(ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_char_p), (wait_address, file_address))
    read_stack, read_launch = map(ctypes.PYFUNCTYPE(ctypes.c_uint64, ctypes.c_char_p), (stack_address, launch_address))

    def serve() -> None:
        own_interval = None
        while True:
            order = wait(b"")
            if order == READ_LAUNCH:
                read_launch(b"")
            elif order == DESCRIBE:
                describe()
            elif order == STOP_DESCRIBING:
                if path := stop_describing():
                    note_file(os.fsencode(path))
            elif order in (MUTE_THREADS, FOLLOW_THREADS):
                follow_threads(None, order == FOLLOW_THREADS)
            elif order & NEW_THREAD:
                follow_threads(order - NEW_THREAD, None)
            elif order == READ_STACK:
                if read_stack(worker_stack()):
                    ask_worker()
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
