"""What Slurm's `sacct` prints with `--parsable2` or `--parsable`."""

import bisect
import functools
import itertools
import re

import numpy as np

from jaxcluster.workloads.traces import resources
from jaxcluster.workloads.traces.cells import clock
from jaxcluster.workloads.traces.doubts import Doubt
from jaxcluster.workloads.traces.header import BLANKS, Header, Layout, key
from jaxcluster.workloads.traces.rows import Rows
from jaxcluster.workloads.traces.rules import Jobs, export_end, is_running, limits, run_times, states
from jaxcluster.workloads.traces.source import Source, excerpt
from jaxcluster.workloads.traces.surplus import Surplus
from jaxcluster.workloads.traces.table import Table

_EXTRAS = {"eligible": "Eligible", "gres": "AllocGRES", "cpus": "AllocCPUS NCPUS", "clock": "Elapsed"}
_EXTRAS |= {"qos": "QOS", "nodes": "NNodes AllocNodes"}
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
    optional={"end": "End", "user": "User", "partition": "Partition", "limit": "TimelimitRaw Timelimit"} | _EXTRAS,
    hints="JobName Account ExitCode NodeList",
    synonyms={"tres": "AllocGRES"},
)
EXPORT = (
    "SLURM_TIME_FORMAT=%s sacct -a -X -D -P -S 2025-01-01 -E now"
    " -o JobID,User,Account,Partition,QOS,Submit,Eligible,Start,End,ElapsedRaw,Timelimit,State,NNodes,AllocTRES"
)
_ENTRY = re.compile(r"[\w/:.+-]+=\S*")
_COMMA_STEP = re.compile(r"[\d_+]+,\d{1,2}")  # 123.0, given a decimal comma


def read(source: Source, header: Header, unit: str, layout: Layout = LAYOUT) -> Jobs:
    refuse_fixed_width(source, header)
    table = _Rows(source, header, layout).read()
    table.whole = True
    submit, start, end, *eligible = table.times(
        "submit", "start", "end", *["eligible"] * ("eligible" in table), optional=["eligible"]
    )
    size, state, id = resources.sizes(table, unit), states(table), table.text("id")
    names = {"id": id, "user": table.text("user")}
    start = np.where(state == "PENDING", np.nan, start)  # a forecast, which must not pass for the export's end

    only_end = key(table.titles["elapsed"]) == "end"
    elapsed = run_times(table, submit, start, end, state) if only_end else _elapsed(table)
    until = np.where(is_running(state), export_end(table, submit, start, end), end)
    duration = np.where(np.isnan(elapsed), until - start, elapsed)
    in_minutes = key(table.titles.get("limit", "")) == "timelimitraw"
    limit = limits(table, table.number) * 60 if in_minutes else limits(table, _slurm_clock)

    steps = _steps(id, names["user"])
    reasons = {
        "step": steps,
        "duplicate": _duplicates(id, submit, start, ~table.malformed),
        "never_started": np.isnan(start) | (resources.unallocated(table) & ~(duration > 0)),
        "unfinished": is_running(state) | (("end" in table) & np.isnan(end)),
    }
    advice = {"no_resources": resources.NO_GPUS} if unit == "gpu" else {}
    worked_out = "Jobs with no elapsed time ({count}, with {share}) are taken to run from Start to End."
    doubts = [*resources.doubts(table, unit), Doubt(np.isnan(elapsed) & ~is_running(state), None, worked_out)]
    doubts += _orphans(id, steps, size, duration)
    return Jobs(
        *(table, submit, start, duration, size, state, reasons, limit, names),
        advice=advice,
        eligible=eligible[0] if eligible else None,
        doubts=doubts,
        lists_every_size=False,
        nodes=resources.node_counts(table),
    )


def refuse_fixed_width(source: Source, header: Header, export: str = EXPORT) -> None:
    if header.delimiter == BLANKS:
        raise source.error(f"is sacct's fixed-width table, which cuts values short. Export with -P: {export}")


def _slurm_clock(cell: str) -> float:
    return clock(cell, slurm=True)


def _elapsed(table: Table) -> np.ndarray:
    if key(table.titles["elapsed"]) == "elapsed":
        return table.values("elapsed", _slurm_clock, "[D-][HH:]MM:SS")
    raw = table.durations("elapsed")
    if "clock" in table and np.isnan(raw).any():
        return np.where(np.isnan(raw), table.values("clock", _slurm_clock, "[D-][HH:]MM:SS", needed=False), raw)
    return raw


def _orphans(id: np.ndarray, steps: np.ndarray, size: np.ndarray, duration: np.ndarray) -> list[Doubt]:
    """Steps whose job has no row. A program that takes ids for numbers turns the job 251 into 251.0."""
    if not steps.any():
        return []
    jobs, rows = set(id[~steps].tolist()), np.zeros(len(id), bool)
    rows[steps] = [name.replace(",", ".").partition(".")[0] not in jobs for name in id[steps].tolist()]
    example = excerpt(id[rows.argmax()], 40).replace("{", "{{").replace("}", "}}")
    note = (
        f"Rows with a JobID such as {example} ({{count}}) are read as steps, though their jobs have no row. If the ids"
        " were saved as numbers, give the original export."
    )
    return [Doubt(rows, "step", note, always=not jobs, weights=np.fmax(size * duration, 0))]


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
    may_vanish = tuple(_EXTRAS)
    told_of_stray_lines = False

    def unusual(self, cells: list[str], at: int) -> tuple[list[str], int]:
        resaved = "|" not in self.delimiter or self.lines[self.header.start - 1].startswith('"')
        if resaved and (row := self.quoted(at)) and len(row[0]) == self.width:
            return row
        if len(cells) < self.width:
            return self._joined(at) or (cells, 1)
        if len(cells) > self.width and self.delimiter == ",":
            cells = _split_at_commas(self.lines[at])
        if len(cells) > self.width:
            cells = self.surplus.removed(cells) or cells
        return cells, 1

    def use(self, header: Header) -> None:
        super().use(header)
        self.surplus = Surplus((self.keys + [""] * self.width)[: self.width], set(self.places.values()))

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
