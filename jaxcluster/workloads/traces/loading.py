"""Telling a trace's format from its content, and reading it."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jaxcluster.core.errors import UsageError, argument, look_up
from jaxcluster.core.files import Location
from jaxcluster.workloads.traces import alibaba, helios, pai, philly, plain, sacct, swf
from jaxcluster.workloads.traces.header import (
    Header,
    Layout,
    assume_header,
    find_header,
    first_lines,
    key,
    require_columns,
)
from jaxcluster.workloads.traces.records import find_json
from jaxcluster.workloads.traces.rules import Jobs, assemble
from jaxcluster.workloads.traces.source import Source, excerpt, read_source
from jaxcluster.workloads.traces.types import UNITS, Trace

_Reader = Callable[[Source, Header, str], Jobs]
# Of two layouts that fit a header equally well, the earlier is taken.
_TABLES: list[tuple[Layout, _Reader]] = [
    (plain.LAYOUT, plain.read),
    (sacct.LAYOUT, sacct.read),
    (helios.HELIOS, helios.read),
    (helios.ACME, helios.read),
    (pai.JOBS, pai.read),
    (alibaba.PODS, alibaba.read_pods),
    (alibaba.INSTANCES, alibaba.read_instances),
    (alibaba.SPOT, alibaba.read_spot),
]
_COMPANIONS: list[tuple[Layout, _Reader]] = [(pai.TASKS, pai.refuse_tasks), (alibaba.NODES, alibaba.refuse_nodes)]
_READERS = {layout.name: reader for layout, reader in _TABLES + _COMPANIONS}
FORMATS = (*(layout.name for layout, _ in _TABLES), "swf", "philly")
_OWN_TABLE = (
    "A table of your own needs the columns submit, duration and size; "
    f"{argument('columns', 'size=NAME')} maps another name"
)


def load_trace(
    path: Location,
    *,
    format: str | None = None,
    unit: str | None = None,
    columns: str | Sequence[str] | Mapping[str, str] | None = None,
    unfinished: str = "skip",
) -> Trace:
    """Reads the jobs in a cluster's log. docs/traces.md lists the formats.

    Args:
        path: A text file or a pipe, gzipped or not.
        format: The format's name, such as "sacct". By default it is told from the content.
        unit: "gpu" or "cpu": which resource gives a job's size. By default it is "gpu", and "cpu" for the format "swf".
        columns: The names of the file's columns in order, as sacct's `-o` takes them. Or a mapping to a table's own
            names, as a dictionary or as "size=cards,submit=queued".
        unfinished: "skip" leaves out jobs that were still running, and "keep" cuts them at the export's end.

    Returns:
        The jobs. Every row of the file is one of them, or is counted in `skipped`.

    Raises:
        UsageError: The file cannot be read, is in no known format, or has no usable job.
    """
    format = None if format is None else _choice("format", format, FORMATS)
    unit = None if unit is None else _choice("unit", unit, UNITS)
    keep_unfinished = _choice("treatment of unfinished jobs", unfinished, ("skip", "keep")) == "keep"
    mapped = _mapped(columns)
    names = None if columns is None or mapped else column_names(columns)
    if columns is not None and format in ("swf", "philly"):
        raise UsageError(f"the {format} format has no columns to name; leave them out")

    source = read_source(path, "trace")
    header: Header | None
    if mapped:
        format, header = _map_columns(source, format or plain.LAYOUT.name, mapped)
    else:
        format, header = _name_columns(source, format, names) if names else _detect(source, format)
    unit = unit or ("cpu" if format == "swf" else "gpu")
    if header:
        jobs = _READERS[format](source, header, unit)
    else:
        jobs = swf.read(source) if format == "swf" else philly.read(source, unit)
    return assemble(jobs, format, unit, keep_unfinished)


def as_trace(trace: Location | Trace, **reading: Any) -> Trace:
    """`reading` are the options of `load_trace`, or None."""
    reading = {name: value for name, value in reading.items() if value is not None}
    if not isinstance(trace, Trace):
        return load_trace(trace, **reading)
    if reading:
        raise UsageError(f"{min(reading)} is for reading a file, and this trace has been read")
    return trace


def _choice(kind: str, given: object, choices: Sequence[str]) -> str:
    return look_up(kind, str(given).lower(), {choice: choice for choice in choices})


def _mapped(columns: object) -> dict[str, str]:
    """Empty unless the columns are given as role=name."""
    if isinstance(columns, Mapping):
        columns = [f"{role}={name}" for role, name in columns.items()]
    parts = columns.split(",") if isinstance(columns, str) else columns if isinstance(columns, Sequence) else []
    pairs = [str(part).partition("=") for part in parts]
    if not any(sign for _, sign, _ in pairs):
        return {}
    mapped = {role.strip().lower(): name.strip() for role, _, name in pairs}
    if len(mapped) < len(pairs) or not all(map(key, mapped.values())):
        raise UsageError(f"the columns must map each role once, as in 'size=cards,submit=queued', not {columns!r}")
    return mapped


def _map_columns(source: Source, format: str, mapped: dict[str, str]) -> tuple[str, Header]:
    layout = _layouts(format)[0]
    for role in mapped:
        _choice("role of a column", role, [*layout.needed, *layout.optional])
    found = find_header(source, [layout.renamed(mapped)])
    if found is None:
        raise source.error(
            f"has no header with the columns {', '.join(mapped.values())}. It begins {_beginning(source)}"
        )
    require_columns(source, *found)
    return format, dataclasses.replace(found[0], mapped=mapped)


def column_names(columns: object) -> list[str]:
    """Without the widths that sacct allows, as in JobName%30."""
    names = re.split("[,|]", columns) if isinstance(columns, str) else columns
    if not isinstance(names, Sequence) or len(names) < 3 or not all(isinstance(name, str) for name in names):
        raise UsageError(f"the columns must be names such as 'JobID,Submit,Start,End,State,AllocTRES', not {columns!r}")
    return [name.partition("%")[0].strip() for name in names]


def _layouts(format: str | None) -> list[Layout]:
    return [layout for layout, _ in _TABLES + _COMPANIONS if format in (None, layout.name.split()[0])]


def _name_columns(source: Source, format: str | None, names: list[str]) -> tuple[str, Header]:
    layout = max(_layouts(format), key=lambda layout: layout.fit(names))
    if missing := layout.missing(names):
        raise UsageError(f"the columns given lack some of the {layout.name} format: {', '.join(missing)}")
    header = assume_header(source, names)
    if header is None:
        raise source.error(f"has no row of the {len(names)} delimited columns given. It begins {_beginning(source)}")
    return layout.name, header


def _detect(source: Source, format: str | None) -> tuple[str, Header | None]:
    if format in ("swf", "philly"):
        return format, None
    if format is None and find_json(source) is not None:
        return "philly", None
    found = find_header(source, _layouts(format))
    if found and not found[1].missing(found[0].names):
        return found[1].name, found[0]
    if format is None and swf.recognise(source):
        return "swf", None
    for layout in (pai.JOBS, pai.TASKS) if format in (None, pai.JOBS.name) else ():
        if header := pai.recognise(source, layout):
            return layout.name, header
    if found:
        header, layout = found
        if layout is sacct.LAYOUT:
            sacct.refuse_fixed_width(source, header)
        advice = f". Export with: {sacct.EXPORT}" if layout is sacct.LAYOUT else f". {_OWN_TABLE}"
        require_columns(source, header, layout, advice)
    raise _unrecognised(source, format)


def _unrecognised(source: Source, format: str | None) -> UsageError:
    begins = f"It begins {_beginning(source)}"
    if format in (None, "sacct") and any(line.count("|") >= 4 for _, line in first_lines(source)):
        return source.error(f"has no header. If it is from sacct --noheader, give its columns as in -o. {begins}")
    if format:
        needed = ", ".join(_layouts(format)[0].missing([]))
        return source.error(f"has no header with the columns of the {format} format: {needed}. {begins}")
    return source.error(f"is in none of the formats {', '.join(FORMATS)}. {begins}. {_OWN_TABLE}")


def _beginning(source: Source) -> str:
    return excerpt(next(line for line in source.lines if line.strip()))
