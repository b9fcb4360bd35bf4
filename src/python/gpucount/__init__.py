"""Collects and reads NVIDIA GPU hardware counters."""

from ._command import Error
from ._measure import measure
from ._profile import profile
from ._report import Report, load

__all__ = ["Error", "Report", "load", "measure", "profile"]
