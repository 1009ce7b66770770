"""Telling a trace's format, and reading it."""

from collections.abc import Sequence

from jaxcluster.workloads.text import Location
from jaxcluster.workloads.traces import plain, swf
from jaxcluster.workloads.traces.header import find_header, require_columns
from jaxcluster.workloads.traces.rows import Rows
from jaxcluster.workloads.traces.rules import assemble
from jaxcluster.workloads.traces.source import read_source
from jaxcluster.workloads.traces.types import Trace


def load_trace(
    path: Location,
    *,
    format: str | None = None,
    unit: str | None = None,
    columns: str | Sequence[str] | None = None,
    unfinished: str = "skip",
) -> Trace:
    """The jobs in a cluster's log."""
    source = read_source(path, "trace")
    if found := find_header(source, [plain.LAYOUT]):
        require_columns(source, *found)
        return assemble(plain.read(Rows(source, *found).read()), "csv", unit or "gpu", unfinished == "keep")
    return assemble(swf.read(source), "swf", unit or "cpu", unfinished == "keep")
