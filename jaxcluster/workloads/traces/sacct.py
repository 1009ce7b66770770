"""What Slurm's `sacct` prints with `--parsable2` or `--parsable`."""

import bisect
import functools
import itertools
import math
import re

import numpy as np

from jaxcluster.workloads.traces.cells import BAD, clean, clock
from jaxcluster.workloads.traces.header import BLANKS, Header, Layout, key
from jaxcluster.workloads.traces.rows import Rows
from jaxcluster.workloads.traces.rules import Jobs, export_end, is_running, limits, run_times, states
from jaxcluster.workloads.traces.source import Source, excerpt

LAYOUT = Layout(
    "sacct",
    needed={
        "submit": "Submit",
        "id": "JobID JobIDRaw",
        "start": "Start",
        "state": "State",
        "tres": "AllocTRES ReqTRES",
        "elapsed": "ElapsedRaw Elapsed End",
    },
    optional={"end": "End", "user": "User", "partition": "Partition", "limit": "TimelimitRaw Timelimit"},
    hints="JobName Account AllocCPUS ExitCode NNodes NodeList QOS",
)
EXPORT = (
    "SLURM_TIME_FORMAT=%s sacct -a -X -D -P -S 2025-01-01 -E now"
    " -o JobID,User,Account,Partition,Submit,Start,End,ElapsedRaw,Timelimit,State,AllocTRES"
)
_NO_GPUS = "Slurm records GPUs only if AccountingStorageTRES has gres/gpu; to count processors, choose the unit cpu"
_AMOUNT = re.compile(r"\d{1,9}(\.\d+)?")
_ENTRY = re.compile(r"[\w/:.+-]+=\S*")
_COMMA_STEP = re.compile(r"[\d_+]+,\d{1,2}")  # 123.0, given a decimal comma


def read(source: Source, header: Header, unit: str) -> Jobs:
    refuse_fixed_width(source, header)
    table = _Rows(source, header, LAYOUT).read()
    table.whole = True
    submit, start, end = table.times("submit", "start", "end")
    size = table.values("tres", functools.partial(_size, unit=unit), "a list such as cpu=4,gres/gpu=1")
    state, id = states(table), table.text("id")
    names = {"id": id, "user": table.text("user")}
    start = np.where(state == "PENDING", np.nan, start)  # a forecast, which must not pass for the export's end

    slurm_clock = functools.partial(clock, slurm=True)
    if key(table.titles["elapsed"]) == "end":
        duration = run_times(table, submit, start, end, state)
    elif key(table.titles["elapsed"]) == "elapsed":
        duration = table.values("elapsed", slurm_clock, "[D-][HH:]MM:SS")
    else:
        duration = table.durations("elapsed")
    unfinished = is_running(state) | (("end" in table) & np.isnan(end))
    duration = np.where(is_running(state) & np.isnan(duration), export_end(table, submit, start, end) - start, duration)
    in_minutes = key(table.titles.get("limit", "")) == "timelimitraw"
    limit = limits(table, table.number) * 60 if in_minutes else limits(table, slurm_clock)

    unallocated = (key(table.titles["tres"]) == "alloctres") & (table.text("tres") == "")
    reasons = {
        "step": _steps(id, names["user"]),
        "duplicate": _duplicates(id, submit, start, ~table.malformed),
        "never_started": np.isnan(start) | unallocated,
        "unfinished": unfinished,
    }
    advice = _NO_GPUS if unit == "gpu" else ""
    return Jobs(table, submit, start, duration, size, state, reasons, limit, names, no_size_advice=advice)


def refuse_fixed_width(source: Source, header: Header) -> None:
    if header.delimiter == BLANKS:
        raise source.error(f"is sacct's fixed-width table, which cuts values short. Export with -P: {EXPORT}")


def _size(cell: str, unit: str) -> float:
    entries = [entry.partition("=") for entry in clean(cell).lower().split(",") if entry]
    amounts = {name.strip(): amount.strip() for name, _, amount in entries}
    name = "gres/gpu" if unit == "gpu" else "cpu"
    counts = [amounts[name]] if name in amounts else [n for kind, n in amounts.items() if kind.startswith(name + ":")]
    if not all(sign for _, sign, _ in entries) or not all(map(_AMOUNT.fullmatch, counts)):
        return BAD
    return sum(map(float, counts)) if counts else math.nan


def _steps(id: np.ndarray, user: np.ndarray) -> np.ndarray:
    """A spreadsheet turns the step 123.0 into 123, which then differs from its job in having no user."""
    is_step = np.array(["." in name or ("," in name and bool(_COMMA_STEP.fullmatch(name))) for name in id], bool)
    ownerless = ~is_step & (user == "")
    if ownerless.any():
        owned = set(id[user != ""].tolist())
        is_step[ownerless] = [name in owned for name in id[ownerless].tolist()]
    return is_step


def _duplicates(id: np.ndarray, submit: np.ndarray, start: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """The sound rows with the id, submit and start of an earlier one."""
    times = np.nan_to_num(np.stack([submit, start]), nan=-1.0)
    digest = np.fromiter(map(hash, id), np.int64, len(id)) ^ times.sum(0).astype(np.int64)
    ordered = np.sort(digest)
    suspects = np.flatnonzero(sound & np.isin(digest, ordered[1:][ordered[1:] == ordered[:-1]]))
    first: dict[tuple[str, float, float], int] = {}
    runs = zip(id[suspects], *times[:, suspects].tolist(), strict=True)
    repeats = np.zeros(len(id), bool)
    repeats[suspects] = [first.setdefault(run, row) != row for row, run in enumerate(runs)]
    return repeats


def _split_at_commas(line: str) -> list[str]:
    """Except at those inside a list of resources or a range, such as n[01,05], which `--delimiter=,` leaves bare."""
    cells = re.sub(r"\[[\d,%-]++\]", lambda found: found[0].replace(",", " "), line.rstrip("\n")).split(",")
    runs = itertools.groupby(cells, lambda cell: bool(_ENTRY.fullmatch(cell)))
    return [cell for is_list, run in runs for cell in ([",".join(run)] if is_list else run)]


class _Rows(Rows):
    """sacct quotes nothing, so a field may hold the delimiter or a newline. A spreadsheet does quote."""

    names_may_repeat = True
    told_of_stray_lines = False

    def unusual(self, cells: list[str], at: int) -> tuple[list[str], int]:
        resaved = "|" not in self.delimiter or self.lines[self.header.start - 1].startswith('"')
        if resaved and (row := self.quoted(at)) and len(row[0]) == self.width:
            return row
        if len(cells) < self.width:
            return self._joined(at) or (cells, 1)
        if len(cells) > self.width and self.delimiter == ",":
            cells = _split_at_commas(self.lines[at])
        if len(cells) > self.width and "jobname" in self.keys:
            name = self.keys.index("jobname")
            del cells[name : name + len(cells) - self.width]
        return cells, 1

    @functools.cached_property
    def _delimiters_before(self) -> list[int]:
        return list(itertools.accumulate(self.counts, initial=0))

    def _joined(self, at: int) -> tuple[list[str], int] | None:
        """The row that this line makes with the following ones, if their fields add up exactly."""
        wanted = self._delimiters_before[at] + self.width - 1
        after = bisect.bisect_left(self._delimiters_before, wanted, at)
        if after == len(self._delimiters_before) or self._delimiters_before[after] != wanted:
            return None
        if self.is_header(self.lines[after - 1]):
            return None
        cells = "".join(self.lines[at:after]).rstrip("\n").split(self.delimiter)
        if "\n" in cells[0] and 0 in self.places.values():  # it would spoil a value
            cells[0] = cells[0].rpartition("\n")[2]
            if not self.told_of_stray_lines:
                self.told_of_stray_lines, line = True, excerpt(self.lines[at])
                self.notes.append(f"Lines with no delimiter are passed over, such as line {at + 1}: {line}.")
        return cells, after - at
