"""Finds and runs the gpucount command."""

import importlib.metadata
import os
import shutil
import subprocess
from collections.abc import Iterable
from functools import cache


class Error(RuntimeError):
    """gpucount gave no result. The message names the cause."""


@cache
def installed_binary() -> str | None:
    try:
        files = importlib.metadata.files("gpucount") or []
    except importlib.metadata.PackageNotFoundError:
        return None
    return next((os.path.normpath(str(it.locate())) for it in files if it.name == "gpucount"), None)


def binary() -> str:
    found = os.environ.get("GPUCOUNT_BINARY") or installed_binary() or shutil.which("gpucount")
    if found is None:
        raise Error("the gpucount command was not found: install the wheel, or set GPUCOUNT_BINARY")
    return found


def environment() -> dict[str, str]:
    """Without a dialect, which would change the flags and the output."""
    return {name: value for name, value in os.environ.items() if name != "GPUCOUNT_DIALECT"}


def output(*arguments: str) -> str:
    ran = subprocess.run([binary(), *arguments], capture_output=True, encoding="utf-8", env=environment(), check=False)
    if ran.returncode:
        raise Error(ran.stderr.strip())
    return ran.stdout


def request(sections: Iterable[str] | str, metrics: Iterable[str] | str) -> list[str]:
    def flags(flag: str, names: Iterable[str] | str) -> list[str]:
        return [f"{flag}={name}" for name in ([names] if isinstance(names, str) else names)]

    return flags("--section", sections) + flags("--metrics", metrics)
