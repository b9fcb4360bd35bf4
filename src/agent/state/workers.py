"""Asks PyTorch's data-loading workers what they are doing, while the program waits for them.

The agent runs this after host.py, and then calls `watch_workers`. Each forked worker gets a thread that sleeps until
it is asked, so a program that never waits for its data pays nothing.
"""

import _thread
import contextlib
import os
import select
import sys
import types
from collections.abc import Iterator


def callers(frame: "types.FrameType | None") -> "Iterator[types.FrameType]":
    while frame:
        yield frame
        frame = frame.f_back


class Pipe:
    """Its user never blocks on a write, nor uses a descriptor that the program has closed and reused."""

    def __init__(self) -> None:
        self.ends = os.pipe()
        self.inode = os.fstat(self.ends[0]).st_ino
        os.set_blocking(self.ends[1], False)

    def end(self, index: int) -> int:
        if os.fstat(self.ends[index]).st_ino != self.inode:
            raise OSError
        return self.ends[index]


class Workers:
    def __init__(self) -> None:
        self.pipes: tuple[Pipe, Pipe] | None = None
        self.is_forking = False

    def before_fork(self) -> None:
        places = (it.f_code.co_filename for it in callers(sys._getframe()))
        self.is_forking = any(it.endswith("torch/utils/data/dataloader.py") for it in places)
        if self.is_forking and not self.pipes:
            with contextlib.suppress(OSError):
                self.pipes = Pipe(), Pipe()

    def in_child(self) -> None:
        if self.is_forking and self.pipes and isinstance(_thread.start_new_thread, types.BuiltinFunctionType):
            with contextlib.suppress(RuntimeError):
                _thread.start_new_thread(self.answer, (_thread.get_ident(), *self.pipes))

    def answer(self, main: int, questions: Pipe, answers: Pipe) -> None:
        """With the stack down from the fetching of a batch, innermost first. An idle worker has none."""
        with contextlib.suppress(Exception):
            while os.read(questions.end(0), 1):
                stack = [
                    f"{it.f_code.co_filename}:{it.f_lineno} {it.f_code.co_name}"
                    for it in callers(sys._current_frames()[main])
                ]
                fetching = [index for index, it in enumerate(stack) if "utils/data/_utils/fetch.py" in it]
                text = "\n".join(stack[: fetching[-1] + 1] if fetching else []).encode(errors="replace") + b"\0"
                if len(text) <= select.PIPE_BUF:
                    with contextlib.suppress(BlockingIOError):
                        os.write(answers.end(1), text)

    def ask(self) -> None:
        with contextlib.suppress(OSError):
            if self.pipes:
                os.write(self.pipes[0].end(1), b"?")

    def latest(self) -> bytes:
        with contextlib.suppress(OSError):
            if self.pipes:
                os.set_blocking(self.pipes[1].end(0), False)
                return os.read(self.pipes[1].end(0), 1 << 16).removesuffix(b"\0").rpartition(b"\0")[2]
        return b""


def watch_workers() -> None:
    workers = Workers()
    os.register_at_fork(before=workers.before_fork, after_in_child=workers.in_child)
    globals().update(ask_worker=workers.ask, worker_stack=workers.latest)
