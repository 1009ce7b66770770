"""The Standard Workload Format of the Parallel Workloads Archive."""

import operator
import re

import numpy as np

from jaxcluster.workloads.traces.cells import clean
from jaxcluster.workloads.traces.header import BLANKS, DELIMITERS, split
from jaxcluster.workloads.traces.rules import Jobs
from jaxcluster.workloads.traces.source import Source, excerpt
from jaxcluster.workloads.traces.table import Table

_WIDTH = 18
_FIELDS = {
    "id": 1,
    "submit": 2,
    "wait": 3,
    "run time": 4,
    "processors": 5,
    "requested processors": 8,
    "requested time": 9,
    "status": 11,
    "user": 12,
    "partition": 16,
}
_STATES = {0: "FAILED", 1: "COMPLETED", 5: "CANCELLED"}
_NUMERIC = re.compile(r"\s*[-\u2212]?\d([\d.,]*\d)?\s*")
_NO_ROW = re.compile(r'[\s"\ufeff]*+([;#`]|[\s,|"\x1a]*$)')
_SEARCHED = 50  # lines that are not comments, among which the first job must be


def recognise(source: Source) -> bool:
    """Any wide table of numbers would do, so one with another separator or a header must show more of the format."""
    if not (found := _first_job(source)):
        return False
    at, delimiter = found
    above = [line for line in source.lines[:at] if line.strip()]
    has_comments = any(re.match(r'[\s"]*;\s*\w+:', line) for line in above)
    has_unknowns = "-1" in map(str.strip, split(source.lines[at][:10_000], delimiter))
    return has_comments or has_unknowns or (delimiter == BLANKS and not above)


def _first_job(source: Source) -> tuple[int, str] | None:
    """The index of the first line of 18 numbers, and what separates them."""
    rows = ((at, line) for at, line in enumerate(source.lines) if not _NO_ROW.match(line))
    for _, (at, line) in zip(range(_SEARCHED), rows, strict=False):
        for delimiter in (BLANKS, *DELIMITERS):
            cells = split(line[:10_000], delimiter)
            if len(cells) >= _WIDTH and all(map(_NUMERIC.fullmatch, cells[:_WIDTH])):
                return at, delimiter
    return None


def read(source: Source) -> Jobs:
    first, delimiter = _first_job(source) or (0, BLANKS)
    table = _table(source, first, delimiter)
    submit, run, allocated, requested, status = map(
        table.numbers, ("submit", "run time", "processors", "requested processors", "status")
    )
    wait, limit = (table.numbers(role, needed=False) for role in ("wait", "requested time"))
    return Jobs(
        table,
        submit=np.where(submit >= 0, submit, np.nan),
        start=submit + wait,
        duration=run,
        size=np.where(allocated > 0, allocated, requested),
        state=np.array([_STATES.get(code, "") for code in status.tolist()], object),
        reasons={"step": np.isin(status, (2, 3, 4)), "never_started": (status == 5) & (run < 0)},
        limit=limit,
        names={role: table.text(role, _name) for role in ("user", "partition")},
        capacity=_capacity(source.lines[:first]),
    )


def _table(source: Source, first: int, delimiter: str) -> Table:
    pick = operator.itemgetter(*(field - 1 for field in _FIELDS.values()))
    kept: list[str] = []
    shared: dict[str, str] = {}
    places, broken, first_problem = [], 0, None
    for at, line in enumerate(source.lines):
        if _NO_ROW.match(line) or (at < first and not re.match(r'[\s"]*\d+([\s,;|"]+-?\d+){3}', line)):  # or a title
            continue
        cells = split(line[:10_000], delimiter)
        if len(cells) < _WIDTH:
            broken += 1
            first_problem = first_problem or (at + 1, f"{excerpt(line)} has {len(cells)} fields, not {_WIDTH}")
            continue
        row = pick(cells)
        kept += map(shared.setdefault, row, row)
        places.append(at + 1)
    columns = {role: kept[place :: len(_FIELDS)] for place, role in enumerate(_FIELDS)}
    return Table(source, columns, places, delimiter=delimiter, broken=broken, first_problem=first_problem)


def _name(cell: str) -> str:
    return "" if clean(cell).startswith(("-", "\u2212")) else clean(cell)


def _capacity(comments: list[str]) -> int | None:
    for name in ("MaxProcs", "MaxNodes"):
        for line in comments:
            if found := re.match(rf'\W*{name}[\s,;|"]*:[\s,;|"]*([1-9]\d{{0,8}}(,\d{{3}})*)', line, re.IGNORECASE):
                return int(found[1].replace(",", ""))
    return None
