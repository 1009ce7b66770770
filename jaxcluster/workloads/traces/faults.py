"""Logs of node faults: InfiniteHBD's JSON events, or a table of `node`, `start` and `end`."""

import collections
import dataclasses
import math
from typing import Any

import numpy as np

from jaxcluster.core.files import Location
from jaxcluster.workloads.traces.cells import clean
from jaxcluster.workloads.traces.header import Layout, find_header, first_lines, key, require_columns
from jaxcluster.workloads.traces.records import find_json, read_records, text_of
from jaxcluster.workloads.traces.rows import Rows
from jaxcluster.workloads.traces.source import Source, excerpt, read_source
from jaxcluster.workloads.traces.table import Table
from jaxcluster.workloads.traces.types import FaultLog, by_reason

_LAYOUT = Layout("fault log", {"start": "start start_time", "end": "end end_time", "node": "node node_id"}, {})
_EVENT_KEYS = {"node": "node_id", "time": "event_time", "event": "event_type"}
_DAY, _MOST_DAYS = 86400.0, 10**5


@dataclasses.dataclass
class Fault:
    node: str
    start: float
    end: float = math.inf
    kind: dict[str, str] = dataclasses.field(default_factory=dict)  # an event's fault_type


def load_faults(path: Location) -> FaultLog:
    """Reads the outages in a log of node faults.

    Args:
        path: InfiniteHBD's JSON events, or a table with the columns `node`, `start` and `end`.

    Returns:
        The outages. Every row or event of the file is used, or is counted in `skipped`.

    Raises:
        UsageError: The file cannot be read, or has no usable fault.
    """
    faults, skipped, table = read_faults(read_source(path, "fault log"))
    skipped = {"malformed": table.malformed_count} | skipped
    skipped = {reason: count for reason, count in skipped.items() if count}
    if skipped and not faults:
        counts = by_reason(skipped)
        example = f". The first malformed one is at {table.example()}" if "malformed" in skipped else ""
        raise table.source.error(f"has no usable fault. Its rows: {counts}{example}")
    if not faults:
        raise table.source.error("has no faults")
    places = {name: place for place, name in enumerate(dict.fromkeys(fault.node for fault in faults))}
    node, start, end = np.array([(places[fault.node], fault.start, fault.end) for fault in faults]).T
    return FaultLog(node, start, end, tuple(places), skipped=skipped, notes=tuple(table.remarks()))


def read_faults(source: Source) -> tuple[list[Fault], dict[str, int], Table]:
    """The faults before merging, and the counts of sound rows that gave none."""
    if find_json(source) is not None:
        return _from_events(source, read_records(source))
    found = find_header(source, [_LAYOUT])
    if found is None:
        first = excerpt(next((line for _, line in first_lines(source)), ""))
        raise source.error(f"is neither JSON events nor a table with the columns node, start and end. It has {first}")
    require_columns(source, *found)
    table = Rows(source, *found).read()
    start, end = table.times("start", "end")
    node = _nodes(table)
    for row in np.flatnonzero(end < start).tolist():
        table.reject(row, "it ends before it starts")
    no_start = ~table.malformed & np.isnan(start)
    used = ~table.malformed & ~no_start
    faults = map(Fault, node[used], start[used].tolist(), np.where(np.isnan(end), np.inf, end)[used].tolist())
    return list(faults), {"no_start": int(no_start.sum())}, table


def _from_events(source: Source, records: list[Any]) -> tuple[list[Fault], dict[str, int], Table]:
    columns = {role: [text_of(record, key(name)) for record in records] for role, name in _EVENT_KEYS.items()}
    if records and (missing := [name for role, name in _EVENT_KEYS.items() if not any(columns[role])]):
        raise source.error(f"is JSON, but not a list of fault events: it lacks {', '.join(missing)}")
    table = Table(source, columns, range(1, len(records) + 1), _EVENT_KEYS, place_name="event")
    node, event = _nodes(table), table.text("event", key)
    days = table.numbers("time")
    if (days > _MOST_DAYS).sum() > len(days) / 2:
        raise source.error(f"has an event_time of {np.nanmax(days):,.0f}; it must be in days, not seconds")
    time = days * _DAY
    for row in np.flatnonzero(np.isnan(time) | ((event != "faultstart") & (event != "faultend"))).tolist():
        table.reject(row, "it needs an event_time in days, and an event_type of fault_start or fault_end")

    faults: dict[int, Fault] = {}
    unended: dict[tuple[str, str], collections.deque[Fault]] = collections.defaultdict(collections.deque)
    no_start = 0
    order = np.lexsort((event == "faultend", time))
    for row in order[~table.malformed[order]].tolist():
        kind = _kind(records[row])
        same_kind = unended[node[row], str(kind).lower()]
        if event[row] == "faultstart":
            faults[row] = Fault(node[row], float(time[row]), kind=kind)
            same_kind.append(faults[row])
        elif same_kind:
            same_kind.popleft().end = float(time[row])
        else:
            no_start += 1
    return [faults[row] for row in sorted(faults)], {"no_start": no_start}, table


def _nodes(table: Table) -> np.ndarray:
    node = table.text("node")
    for row in np.flatnonzero(node == "").tolist():
        table.reject(row, "it names no node")
    return node


def _kind(record: dict[str, Any]) -> dict[str, str]:
    kind = record.get("faulttype")
    parts = kind if isinstance(kind, dict) else {"desc": kind}
    return {name: clean(text_of(parts, name)) for name in sorted(parts)}
