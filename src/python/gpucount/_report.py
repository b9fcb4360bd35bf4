"""A saved report."""

import html
import json
import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

from ._command import output

Row = dict[str, Any]
AS_JSON = ("--format=json", "--print-summary=per-kernel")


class Report:
    """Each list holds the objects of the JSON report. A missing value is None, beside its `reason`."""

    def __init__(self, path: Path, text: str = "") -> None:
        self.path: Path = path
        self.data: Row = json.loads(text or self._show(*AS_JSON))
        self.launches: list[Row] = self.data.get("launches", [])
        self.kernels: list[Row] = self.data.get("kernels", [])
        self.operators: list[Row] = self.data.get("operators", [])
        self.findings: list[Row] = self.data.get("findings", [])

    def _show(self, *flags: str) -> str:
        return output("report", *flags, "--", str(self.path))

    def source_view(self) -> str:
        """Each kernel's lines with their stalls and instructions, where those were collected."""
        return self._show("--page=source")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Copies the report to a new file."""
        with self.path.open("rb") as source, open(path, "xb") as target:
            shutil.copyfileobj(source, target)

    def to_pandas(self, table: str | None = None) -> Any:
        """One row for each launch, or for each entry of another list, with a column for each metric.

        Missing values are pandas.NA. `attrs["reasons"]` says why, by row and column.
        """
        try:
            import pandas
        except ImportError as error:
            raise ImportError("to_pandas needs pandas: pip install pandas") from error
        is_per_launch = self.launches and self.data.get("mode") != "overview"
        rows = self.data[table or ("launches" if is_per_launch else "kernels")]
        frame = pandas.DataFrame([flatten(row) for row in rows], dtype=object).convert_dtypes()
        frame.attrs["reasons"] = {
            (index, name): metric["reason"]
            for index, row in enumerate(rows)
            for name, metric in row.get("metrics", {}).items()
            if metric["value"] is None
        }
        return frame.fillna(pandas.NA)

    def __repr__(self) -> str:
        return self._show().rstrip()

    def _repr_html_(self) -> str:
        page = html.escape(self._show("--format=html"))
        style = "width:100%;height:720px;border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def flatten(row: Row) -> Row:
    plain = {name: value for name, value in row.items() if name not in ("metrics", "totals")}
    return plain | {name: metric["value"] for name, metric in row.get("metrics", {}).items()}


class Scratch:
    """The path for a new report, in a folder that goes when this object does."""

    def __init__(self) -> None:
        folder = tempfile.mkdtemp(prefix="gpucount_")
        self.path: Path = Path(folder, "run.gpucount")
        self.flag: str = "--export=" + str(self.path).replace("%", "%%")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)

    def report(self, text: str = "") -> Report:
        """`text` is its JSON, where that has been printed already."""
        report = Report(self.path, text)
        weakref.finalize(report, id, self)
        return report


def load(path: str | os.PathLike[str]) -> Report:
    """Reads a report of any release. It needs no GPU."""
    return Report(Path(path).absolute())
