"""Profiles another program."""

import os
import subprocess
import sys
from collections.abc import Iterable, Sequence

from ._command import Error, binary, environment, request
from ._report import Report, Scratch


def profile(
    command: Sequence[str | os.PathLike[str]],
    sections: Iterable[str] | str = (),
    metrics: Iterable[str] | str = (),
    flags: Sequence[str] = (),
) -> Report:
    """Runs a program under gpucount. `flags` are more of the command's, or "overview" and its own.

    A report that lacks some passes is returned. Error is raised if there is no report at all.
    """
    if isinstance(command, str):
        raise TypeError('the command is a list of words, such as ["./app", "input"]')
    scratch, said = Scratch(), []
    words = [binary(), *flags, *request(sections, metrics), scratch.flag, "--log-file", os.devnull]
    with subprocess.Popen(
        [*words, "--", *command], stderr=subprocess.PIPE, errors="replace", env=environment()
    ) as process:
        for line in process.stderr or ():
            if line.startswith(("gpucount: ", "error: ")):
                said.append(line)
            if line != f"gpucount: saved {scratch.path}\n":
                sys.stderr.write(line)
    if not scratch.path.exists():
        raise Error("".join(said).strip())
    return scratch.report()
