"""Ranking the nodes of a real cluster by the evidence that they make jobs fail."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from jaxcluster.analysis.blame import CAUSES, MOST_BAD, YOUNG, blame, discoveries
from jaxcluster.core import files, tables
from jaxcluster.core.settings import Declaration
from jaxcluster.core.tables import Shown, Table
from jaxcluster.workloads.traces.node_jobs import NodeJobs, load_node_jobs
from jaxcluster.workloads.traces.source import excerpt
from jaxcluster.workloads.traces.types import by_reason

FALSE_DISCOVERY = Declaration(0.1, "the expected share of the suspects that may be sound", 0, 0.5, static=True)
_RETRIES = 600  # seconds, within which one user's failures on the same nodes are taken for one
_OUTAGE = 60  # and so are those of any jobs that had been running
_NO_FAILURES = {"COMPLETED", "CANCELLED", "TIMEOUT", "DEADLINE", "PREEMPTED", "OUT_OF_MEMORY", "OUT_OF_ME", "RESIZING"}
_ROWS = 10  # beyond the suspects


class NodeEvidence(NamedTuple):
    """What a log says of one node.

    Attributes:
        node: Its name.
        jobs: The jobs that ran on it.
        failures: Those of them that ended as FAILED, NODE_FAIL or BOOT_FAIL.
        expected_failures: How many were due to fail by themselves, in the time that they ran.
        probability: That it makes jobs fail.
        gpu_hours_lost: Its share of the blame for the GPU-hours of the jobs that failed.
        suspect: Whether the limit on false discoveries allows it to be named.
    """

    node: str
    jobs: int
    failures: int
    expected_failures: float
    probability: float
    gpu_hours_lost: float
    suspect: bool


@dataclasses.dataclass(frozen=True, repr=False)
class Suspects(Shown):
    """The result of `suspects`. It prints as a table, in a notebook too.

    Attributes:
        nodes: A `NodeEvidence` for each node, the likeliest first.
        jobs: The number of jobs that were read.
        failures: How many of them failed.
        false_discovery: The limit that was applied.
        skipped: The number of rows that gave no job, by reason.
        notes: What the user should know of the log.
    """

    nodes: list[NodeEvidence]
    jobs: int
    failures: int
    false_discovery: float
    skipped: Mapping[str, int]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """What `jaxcluster suspects --json` prints."""
        return dataclasses.asdict(dataclasses.replace(self, nodes=[])) | {
            "nodes": [row._asdict() for row in self.nodes]
        }

    def write_csv(self, path: files.Location) -> None:
        """Writes a row for each node, in place of any file at `path`."""
        files.prepare_output(Path(path))
        files.write_csv(Path(path), NodeEvidence._fields, self.nodes)

    def tables(self) -> Sequence[Table]:
        named = sum(row.suspect for row in self.nodes)
        title = f"{self.jobs:,} jobs on {len(self.nodes):,} nodes, of which {self.failures:,} failed. "
        title += f"Suspects, at a false discovery rate of {100 * self.false_discovery:g}%: {named or 'none'}."
        rows = [
            [node, f"{jobs:,}", f"{seen:,}", f"{due:,.1f}", f"{chance:.3f}", f"{lost:,.0f}", "suspect" * suspect]
            for node, jobs, seen, due, chance, lost, suspect in self.nodes[: named + _ROWS]
        ]
        header = ["node", "jobs", "failures", "expected", "probability", "GPU-hours lost", ""]
        skipped = by_reason(self.skipped)
        more = len(self.nodes) - len(rows)
        remarks = [
            *[f"The CSV and the JSON also have the other {more:,} nodes."] * (more > 0),
            *[f"Rows that gave no job: {skipped}."] * bool(skipped),
            *self.notes,
        ]
        return [Table(header, rows, title=title), *[tables.paragraph("\n".join(remarks))] * bool(remarks)]


def _numbered(texts: np.ndarray) -> np.ndarray:
    numbers: dict[str, int] = {}
    return np.fromiter((numbers.setdefault(text, len(numbers)) for text in texts.tolist()), np.int64, len(texts))


def _incidents(jobs: NodeJobs, failed: np.ndarray, users: np.ndarray) -> np.ndarray:
    """For each of the `failed` jobs, the first of those that share its cause, and so are one piece of evidence.

    They ran on the same nodes, and are tasks of one array, one user's tries in a row, or victims of one outage.
    """
    place = jobs.nodes[failed] @ np.random.default_rng(0).integers(2**30, size=len(jobs.names)).astype(float)
    end, alone = jobs.end[failed], np.arange(len(failed))
    arrays = _numbered(
        np.array([id.partition("_")[0] if "_" in id else row for row, id in enumerate(jobs.id[failed])], object)
    )
    links = []
    for kind, gap in [
        (arrays, np.inf),
        (users[failed], _RETRIES),
        (np.where(jobs.seconds[failed] > YOUNG, -1, alone), _OUTAGE),
    ]:
        order = np.lexsort([end, kind, place])
        close = (np.diff(place[order]) == 0) & (np.diff(kind[order]) == 0) & (np.diff(end[order]) <= gap)
        links.append([order[:-1][close], order[1:][close]])
    first, second = np.hstack(links)
    graph = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(len(failed),) * 2)
    _, leaders, incident = np.unique(csgraph.connected_components(graph, directed=False)[1], True, True)
    return failed[leaders[incident]]


def _remarks(jobs: NodeJobs, repeats: int, exhausted: bool) -> list[str]:
    others = collections.Counter(jobs.state.tolist())
    unknown = [
        f"{count:,} {excerpt(state, 20)}"
        for state, count in others.most_common()
        if state not in {*CAUSES, *_NO_FAILURES}
    ]
    notes = {
        f"Jobs in these states are not counted as failures: {', '.join(unknown[:5])}.": unknown,
        f"{repeats:,} failures repeat another on the same nodes, as in an array, and are no further evidence.": repeats,
        f"The search ends at {MOST_BAD} bad nodes, and there may be more.": exhausted,
        "No job lists any GPUs, so no GPU-hours are counted.": not jobs.gpus.any(),
    }
    return jobs.notes + [note for note, applies in notes.items() if applies]


def suspects(
    log: files.Location,
    *,
    false_discovery: float = FALSE_DISCOVERY.default,
    columns: str | Sequence[str] | None = None,
) -> Suspects:
    """Ranks the nodes in a job log by the evidence that they make jobs fail. It changes nothing on the cluster.

    Args:
        log: An export of sacct with the column NodeList, gzipped or not.
        false_discovery: The largest expected share of sound nodes among those that are marked as suspects.
        columns: The names of the columns in order, as sacct's `-o` takes them, if the file has no header.

    Returns:
        The evidence on each node.

    Raises:
        ValueError: The file cannot be read, lacks a column, or has no job that ran.
    """
    limit, jobs = FALSE_DISCOVERY.cast("false_discovery", false_discovery), load_node_jobs(log, columns)
    cause = np.select([jobs.state == name for name in CAUSES], list(CAUSES.values()), -1)
    sizes = np.ceil(np.log2(np.diff(jobs.nodes.indptr))).astype(np.int64)
    factors = [_numbered(jobs.user), _numbered(jobs.partition), sizes]
    failed = np.flatnonzero(cause >= 0)
    leaders = _incidents(jobs, failed, factors[0])
    stands_for, cost = (
        np.bincount(leaders, part, len(cause)) for part in (None, (jobs.gpus * jobs.seconds)[failed] / 3600)
    )
    found = blame(jobs.nodes, jobs.seconds, np.where(stands_for > 0, cause, -1), factors, stands_for, cost)
    counts = (np.bincount(part.indices, minlength=len(jobs.names)) for part in (jobs.nodes, jobs.nodes[cause >= 0]))
    probability = found.probability.round(6)
    figures = *counts, found.expected.round(2), probability, found.cost.round(2), discoveries(probability, limit)
    rows = [NodeEvidence(*row) for row in zip(jobs.names, *(column.tolist() for column in figures), strict=True)]
    rows.sort(key=lambda row: (-row.probability, -row.gpu_hours_lost, row.node))
    notes = _remarks(jobs, int((leaders != failed).sum()), found.exhausted)
    return Suspects(rows, len(cause), len(failed), limit, jobs.skipped, notes)
