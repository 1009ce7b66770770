"""The stretch of a trace that is replayed."""

import dataclasses
import datetime
import math

import numpy as np

from jaxcluster.core.errors import UsageError, argument
from jaxcluster.workloads.traces import dates
from jaxcluster.workloads.traces.cells import Ambiguous
from jaxcluster.workloads.traces.types import DATED, Trace

_SPARSE = 0.25  # a lead-in has less than this share of the later rate of arrivals,
_LACKING = 10  # is short of at least this many jobs,
_LONG, _LONG_SHARE = 6 * 3600, 0.02  # and takes at least these seconds, and this share of the trace's span
_LAST_DATE = 2.5e11
_LIMITS = f"{argument('since')} and {argument('until')}"


@dataclasses.dataclass(frozen=True)
class Moment:
    seconds: float
    dated: bool  # Unix seconds; otherwise on the trace's own clock, or after its first job if that clock has dates

    @classmethod
    def parse(cls, name: str, text: str) -> "Moment":
        try:
            seconds = float(text)
            dated = seconds >= DATED
        except ValueError:
            try:
                seconds, dated = dates.read_dates([text])[text].time, True
            except Ambiguous as error:
                raise UsageError(f"{argument(name)} {text!r} {error.problem}") from None
        if not math.isfinite(seconds) or (text.isdecimal() and len(text) == 8 and "19900101" <= text <= "20501231"):
            wanted = "a date such as 2025-01-31 or 2025-01-31T08:00, or seconds"
            raise UsageError(f"{argument(name)} must be {wanted}; not {text!r}")
        return cls(seconds, dated)

    def after_first_job(self, trace: Trace) -> float:
        return self.seconds - trace.origin if self.dated or trace.origin < DATED else self.seconds


def restrict(trace: Trace, since: Moment | None, until: Moment | None) -> tuple[Trace, list[str]]:
    """The jobs that join the queue from `since` and before `until`, and notes that name the window."""
    first = _end_of_lead_in(trace) if since is None else since.after_first_job(trace)
    last = math.inf if until is None else until.after_first_job(trace)
    before = trace.eligible < first
    after = ~before & (trace.eligible >= last)
    inside = ~before & ~after
    if not inside.any():
        raise UsageError(f"no job arrives between {_LIMITS}; the trace's jobs arrive {_span(trace)}")
    if inside.all():
        return trace, [f"The jobs arrive {_span(trace)}."]

    outside = {"before_window": int(before.sum()), "after_window": int(after.sum())}
    fields = {field.name: getattr(trace, field.name) for field in dataclasses.fields(trace)}
    columns = {name: column[inside] for name, column in fields.items() if isinstance(column, np.ndarray)}
    skipped = {**trace.skipped, **{reason: count for reason, count in outside.items() if count}}
    kept = dataclasses.replace(trace, **columns, skipped=skipped)  # type: ignore[arg-type]
    seconds, unit = trace.size * trace.duration, trace.unit.upper()
    notes = [
        f"The window has the jobs that arrive {_span(kept)}, and starts with an empty cluster. Those outside it"
        f" ({len(trace) - len(kept):,}) hold {seconds[~inside].sum() / seconds.sum():.1%} of the {unit} time."
    ]
    if since is None and before.any():
        notes.append(
            f"The log begins with a lead-in of {first / 86400:,.1f} days and few jobs ({outside['before_window']:,}):"
            " sacct -S also exports the earlier jobs that had not ended. It is left out, since it would lower the load."
            f" {_LIMITS} set the window, and {argument('since', 0)} keeps every job."
        )
    return kept, notes


def bounds(trace: Trace) -> dict[str, float]:
    """The first and last arrival, on the file's own clock."""
    return {"since": trace.origin + float(trace.eligible.min()), "until": trace.origin + float(trace.eligible.max())}


def _span(trace: Trace) -> str:
    def words(seconds: float) -> str:
        if not DATED <= seconds < _LAST_DATE:
            return f"{seconds:,.0f} s"
        return f"{datetime.datetime.fromtimestamp(seconds, datetime.UTC):%Y-%m-%dT%H:%M:%S}"

    return "from {} to {}".format(*map(words, bounds(trace).values()))


def _end_of_lead_in(trace: Trace) -> float:
    """Where the export was asked to start, if jobs were much sparser before that; otherwise 0.

    No job of an export ends before its start. So the start is at one of the arrivals up to the first after an end.
    """
    arrivals = np.sort(trace.eligible)
    first_end = (trace.submit + np.nan_to_num(trace.wait) + trace.duration).min()
    early = int(np.searchsorted(arrivals, first_end))
    if trace.format != "sacct" or early >= len(arrivals) or arrivals[-1] == arrivals[early]:
        return 0.0
    rate = (len(arrivals) - 1 - early) / (arrivals[-1] - arrivals[early])
    lengths = arrivals[: early + 1] - arrivals[0]
    count = int(np.argmax(_SPARSE * rate * lengths - np.arange(early + 1)))
    before_an_end = min(arrivals[count], first_end) - arrivals[0]
    is_long = before_an_end >= max(_LONG, _LONG_SHARE * (arrivals[-1] - arrivals[0]))
    return float(arrivals[count]) if is_long and rate * before_an_end - count >= _LACKING else 0.0
