"""The jobs of a sacct export, with the nodes that each ran on."""

import array
import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float64, Shaped
from scipy import sparse

from jaxcluster.core.files import Location
from jaxcluster.workloads.traces import sacct
from jaxcluster.workloads.traces.cells import clean
from jaxcluster.workloads.traces.header import Header, assume_header, find_header, require_columns
from jaxcluster.workloads.traces.hostlists import MOST_NODES, NodeNames
from jaxcluster.workloads.traces.loading import column_names
from jaxcluster.workloads.traces.source import Source, excerpt, read_source
from jaxcluster.workloads.traces.table import Table
from jaxcluster.workloads.traces.types import by_reason

MOST_PLACES = 50_000_000  # pairs of a job and one of its nodes
EXPORT = sacct.EXPORT + ",NodeList"
_LAYOUT = dataclasses.replace(sacct.LAYOUT, needed={**sacct.LAYOUT.needed, "node": "NodeList"})
_NO_NODES = ("", "none assigned")


@dataclasses.dataclass(frozen=True, eq=False)
class NodeJobs:
    """The jobs that ran and ended. Every row of the file is one of them, or is counted in `skipped`."""

    names: list[str]  # of the nodes
    nodes: sparse.csr_array  # [jobs, nodes], 1 where a job ran
    seconds: Float64[np.ndarray, " jobs"]
    end: Float64[np.ndarray, " jobs"]
    id: Shaped[np.ndarray, " jobs"]
    gpus: Float64[np.ndarray, " jobs"]
    state: Shaped[np.ndarray, " jobs"]
    user: Shaped[np.ndarray, " jobs"]
    partition: Shaped[np.ndarray, " jobs"]
    skipped: Mapping[str, int]
    notes: list[str]


def _header(source: Source, columns: str | Sequence[str] | None) -> Header:
    advice = f". Export with: {EXPORT}"
    if columns is not None:
        header = assume_header(source, column_names(columns))
    else:
        header = found[0] if (found := find_header(source, [_LAYOUT])) else None
    if header is None:
        raise source.error(f"is no export of sacct with {'those columns' if columns else 'a header'}{advice}")
    sacct.refuse_fixed_width(source, header, EXPORT)
    require_columns(source, header, _LAYOUT, advice)
    return header


def _hostlist(cell: str) -> str:
    """Splitting a row at its commas leaves spaces in place of those within brackets."""
    text = clean(cell)
    return "" if text.lower() in _NO_NODES else re.sub(r"[ ,]+", ",", text) if " " in text and "[" in text else text


def _placed(table: Table, lists: np.ndarray, rows: np.ndarray) -> tuple[list[str], sparse.csr_array]:
    """The nodes of each of these rows. One whose list cannot be read is marked as malformed, and left out."""
    names, places, counts = NodeNames(), array.array("i"), array.array("i", [0])
    for row, text in zip(rows.tolist(), lists[rows].tolist(), strict=True):
        known = names.numbers.get(text)
        if (nodes := names.of(text) if known is None else (known,)) is None:
            table.reject(row, f"NodeList {excerpt(text, 60)} is not a list such as gpu[01-04,09]")
            continue
        places.extend(nodes)
        counts.append(len(nodes))
        if len(names.numbers) > MOST_NODES or len(places) > MOST_PLACES:
            raise table.source.error(
                f"has over {MOST_NODES:,} nodes, or over {MOST_PLACES:,} pairs of a job and a node; export less of it"
            )
    parts = np.ones(len(places), np.float32), np.asarray(places), np.cumsum(counts, dtype=np.int32)
    matrix = sparse.csr_array(parts, shape=(len(counts) - 1, len(names.numbers)))
    used = np.flatnonzero(np.bincount(matrix.indices, minlength=matrix.shape[1]))
    return np.array(list(names.numbers), object)[used].tolist(), matrix[:, used]


def load_node_jobs(path: Location, columns: str | Sequence[str] | None = None) -> NodeJobs:
    """Jobs without GPUs count too, and so do those that ended at once."""
    source = read_source(path, "log")
    jobs = sacct.read(source, _header(source, columns), "gpu", _LAYOUT)
    table = jobs.table
    lists = table.text("node", _hostlist)
    reasons = {
        **{reason: jobs.reasons[reason] for reason in ("step", "duplicate", "never_started", "unfinished")},
        "no_nodes": lists == "",
        "no_duration": ~(jobs.duration >= 0),
    }
    names, nodes = _placed(table, lists, np.flatnonzero(table.sift(reasons)[0]))
    usable, _, skipped = table.sift(reasons)  # again, since `_placed` rejects rows
    if not usable.any():
        rows_in_words = by_reason(skipped) or "none"
        raise source.error(" ".join([f"has no job that ran on a node. Its rows: {rows_in_words}.", *table.remarks()]))
    notes = table.remarks()
    if "user" not in table:
        notes.append("The log has no User, so one user's failing jobs can make a node look bad.")
    seconds, gpus, state = jobs.duration[usable], np.nan_to_num(jobs.size[usable]), jobs.state[usable]
    end, id = jobs.start[usable] + seconds, jobs.names["id"][usable]
    user, partition = jobs.names["user"][usable], table.text("partition")[usable]
    return NodeJobs(names, nodes, seconds, end, id, gpus, state, user, partition, skipped, notes)
