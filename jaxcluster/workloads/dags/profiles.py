"""Decima's TPC-H profiles, as one .npz file without pickles. docs/dag.md gives its arrays."""

import collections
import io
import zipfile
import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from jaxcluster.core.errors import UsageError
from jaxcluster.workloads.dags.types import LEVELS, LONGEST_TASK, Job, Lists, Stage, mistake

MAX_BYTES = 200_000_000
_RANKS = {"size_gb": 1, "num_stages": 1, "adjacency": 3, "levels": 2, "list_start": 3, "list_length": 3, "durations": 1}


def read_arrays(data: bytes) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            too_large = sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES
        with np.load(io.BytesIO(data)) as file:
            arrays = {name: np.asarray(file[name]) for name in _RANKS if name in file and not too_large}
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError) as error:
        raise UsageError(f"it is damaged, or holds a pickle ({error})") from error
    if too_large:
        raise UsageError(f"it is too large: the limit is {MAX_BYTES / 1e6:g} MB, unpacked")
    if missing := [name for name in _RANKS if name not in arrays]:
        raise UsageError(f"it is an archive without the arrays {', '.join(missing)}")
    for name, array in arrays.items():
        if array.ndim != _RANKS[name] or not array.size or array.dtype.kind not in "biu":
            raise UsageError(f"its array {name} must hold whole numbers on {_RANKS[name]} axes")
    return {name: array.astype(np.int64) for name, array in arrays.items()}


def jobs_of(arrays: Mapping[str, np.ndarray]) -> list[Job]:
    """Each query at the first size, then each at the second, and so on."""
    sizes, counts, edges, levels, start, length, durations = (arrays[name] for name in _RANKS)
    if not (
        edges.shape == (len(counts), *[edges.shape[1]] * 2)
        and 0 < counts.min() <= counts.max() <= edges.shape[1]
        and start.shape == length.shape == (len(sizes) * counts.sum(), levels.shape[1], 3)
        and len(levels) == len(start)
        and min(start.min(), length.min()) >= 0
        and (start + length).max() <= len(durations)
    ):
        raise UsageError("its arrays do not fit one another")
    jobs, rows = [], iter(zip(levels.tolist(), start.tolist(), length.tolist(), strict=True))
    for size in sizes:
        for query, count in enumerate(counts):
            name, stages = f"{size}g/{query + 1}", []
            for place in range(count):
                measured = {
                    level: [durations[at : at + n] for at, n in zip(starts, lengths, strict=True)]
                    for level, starts, lengths in zip(*next(rows), strict=True)
                    if level > 0
                }
                stages.append(_stage(name, place, np.flatnonzero(edges[query, :count, place]).tolist(), measured))
            jobs.append(Job(name, stages))
    return jobs


def _without(first: np.ndarray, fresh: np.ndarray) -> np.ndarray:
    """The profiles list a fresh executor's task among the first tasks too."""
    doubled, kept = collections.Counter(fresh.tolist()), []
    for value in first.tolist():
        if doubled.get(value):
            doubled[value] -= 1
        else:
            kept.append(value)
    return np.array(kept, first.dtype)


def _stage(job: str, place: int, parents: list[int], measured: Mapping[int, Sequence[np.ndarray]]) -> Stage:
    cleaned: dict[int, Lists] = {}
    below = np.zeros(0, np.int64)
    for level, (fresh, first, rest) in sorted(measured.items()):
        first = _without(first, fresh) if len(fresh) else first
        below = first if len(first) else below
        cleaned[level] = fresh, below, rest
    values = np.concatenate([below[:0], *(one for lists in cleaned.values() for one in lists)])
    if not len(values) or not 0 <= values.min() <= values.max() <= LONGEST_TASK:
        raise mistake(job, f"stage {place} needs durations, none of them negative or over {LONGEST_TASK:,} ms")
    _, first, rest = measured[min(measured)]
    lists = [cleaned.get(level, cleaned[max(cleaned)]) for level in LEVELS]
    return Stage(str(place), parents, len(first) + len(rest), lists, float(values.mean()))
