"""Gavel's job traces: a job a line, in 10 or 7 tab-separated columns."""

import dataclasses
import math

import numpy as np
from jaxtyping import Float64, Int64, Shaped

from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location
from jaxcluster.core.frozen import normalize_fields
from jaxcluster.workloads.text import read_text
from jaxcluster.workloads.traces.cells import is_total

# By the number of columns, where each number is. The model's name is always first.
_LAYOUTS = {
    10: {"steps": 5, "size": 6, "weight": 7, "submit": 9},
    7: {"steps": 4, "submit": 5, "size": 6},
}
_RULES = {
    "steps": ("the number of steps", "a whole number, 0 or more", lambda x: 0 <= x < 2**53 and x % 1 == 0),
    "size": ("the number of GPUs", "a whole number, 1 or more", lambda x: 1 <= x < 2**31 and x % 1 == 0),
    "weight": ("the weight", "between 1e-6 and 1e6", lambda x: 1e-6 <= x <= 1e6),
    "submit": ("the arrival", "a number of seconds, 0 or more", lambda x: 0 <= x < math.inf),
}


@dataclasses.dataclass(frozen=True, eq=False)
class GavelTrace:
    """Training jobs for `Fleet-v0`. The constructor puts them in order of arrival, and ties keep their order.

    Attributes:
        model: The name of the job's model in the throughput table.
        steps: The training steps that it has to make.
        size: The GPUs that it needs at once, all of one type.
        weight: Its weight in a fair allocation.
        submit: When it arrives, in seconds.
    """

    model: Shaped[np.ndarray, " jobs"]
    steps: Int64[np.ndarray, " jobs"]
    size: Int64[np.ndarray, " jobs"]
    weight: Float64[np.ndarray, " jobs"]
    submit: Float64[np.ndarray, " jobs"]

    def __post_init__(self) -> None:
        columns = {"model": np.asarray(self.model, str)} | {name: np.asarray(getattr(self, name)) for name in _RULES}
        if {column.shape for column in columns.values()} != {(columns["model"].size,)}:
            raise UsageError(f"{', '.join(columns)} must be lists of one length")
        for name, (_, rule, holds) in _RULES.items():
            if columns[name].dtype.kind not in "iuf" or not all(map(holds, columns[name].tolist())):
                raise UsageError(f"every entry of {name} must be {rule}")
            columns[name] = columns[name].astype(np.int64 if name in ("steps", "size") else np.float64)
        order = np.argsort(columns["submit"], kind="stable")
        normalize_fields(self, **{name: column[order] for name, column in columns.items()})


def load_gavel_trace(path: Location) -> GavelTrace:
    """Reads one of Gavel's traces. The commands in it are never run.

    Args:
        path: A text file, gzipped or not, with a job on each line in 10 or 7 tab-separated columns.

    Returns:
        Every job of the file.

    Raises:
        UsageError: The file cannot be read, or has a line that is not a job.
    """
    lines = enumerate(read_text(path, "trace").split("\n"), 1)
    rows = [(number, [_cell(text) for text in line.rstrip().split("\t")]) for number, line in lines if line.strip()]
    if not rows:
        raise UsageError(f"the trace {path} has no jobs")
    if is_total(rows[-1][1][0]):
        raise UsageError(f"{path}, line {rows[-1][0]}: it is a row of totals, and not a job; delete it")
    width = len(rows[0][1])
    columns: dict[str, list[float]] = {name: [] for name in _RULES}
    for number, cells in rows:
        if len(cells) != width or width not in _LAYOUTS:
            expected = f"the first has {width}" if width in _LAYOUTS else "a Gavel trace has 10 or 7, and no header"
            raise UsageError(f"{path}, line {number}: it has {len(cells)} tab-separated column(s), but {expected}")
        if not cells[0]:
            raise UsageError(f"{path}, line {number}: the model's name (column 1) is empty")
        for name, values in columns.items():
            place = _LAYOUTS[width].get(name)
            values.append(1 if place is None else _number(name, cells[place], f"{path}, line {number}", place))
    models = np.array([cells[0] for _, cells in rows])
    return GavelTrace(models, **{name: np.array(values) for name, values in columns.items()})


def _cell(text: str) -> str:
    """Without the quotes and odd spaces that a spreadsheet may add."""
    return " ".join(text.split()).strip('"')


def _number(name: str, text: str, where: str, place: int) -> float:
    what, rule, holds = _RULES[name]
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not holds(value):
        raise UsageError(f"{where}: {what} (column {place + 1}) must be {rule}, not {text!r}")
    return value
