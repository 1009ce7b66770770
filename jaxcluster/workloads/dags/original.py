"""Decima's own files, which are pickles. Only `jaxcluster convert` reads them."""

import pickle  # noqa: TID251
import re
from pathlib import Path
from typing import Any

import numpy as np

from jaxcluster.core.errors import UsageError
from jaxcluster.workloads.dags import profiles
from jaxcluster.workloads.dags.types import MOST_STAGES, tabulate

_LISTS = ("fresh_durations", "first_wave", "rest_wave")
_MOST_LEVELS = 64
_ARRAY_NAMES = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    *((f"numpy.{core}.multiarray", "_reconstruct") for core in ("core", "_core")),
    ("_codecs", "encode"),  # how Python 3 writes an array's type code in an old protocol
}


class _Inert:
    """Stands for a NumPy array and its parts, and only keeps their contents. Real ones can be made to read memory."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ARRAY_NAMES:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays and plain containers are read")
        return type(name, (_Inert,), {})


def _durations(path: Path, stages: int) -> list[dict[int, list[list[int]]]]:
    """For each stage and number of executors, its three lists."""
    if path.stat().st_size > profiles.MAX_BYTES:
        raise ValueError(f"the limit is {profiles.MAX_BYTES / 1e6:g} MB")
    with open(path, "rb") as file:
        version = np.lib.format.read_magic(file)
        (np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0)(file)
        (table,) = _Unpickler(file, encoding="latin1").load().state[-1]
    if len(table) != stages:
        raise ValueError(f"it has {len(table)} stages, and the graph {stages}")
    found = [
        {level: [list(table[stage][kind].get(level, [])) for kind in _LISTS] for level in table[stage]["first_wave"]}
        for stage in range(stages)
    ]
    numbers = (x for stage in found for level, lists in stage.items() for one in ([level], *lists) for x in one)
    if max(map(len, found)) > _MOST_LEVELS or not all(type(x) is int and abs(x) < 2**31 for x in numbers):
        raise ValueError(f"it must hold whole milliseconds, for up to {_MOST_LEVELS} numbers of executors")
    return found


def _graph(path: Path) -> np.ndarray:
    edges = np.load(path, mmap_mode="r")
    if edges.ndim != 2 or not 0 < edges.shape[0] == edges.shape[1] <= MOST_STAGES:
        raise ValueError(f"it must be a square matrix of up to {MOST_STAGES} stages")
    return np.asarray(edges) != 0


def _read(reader: Any, path: Path, *arguments: Any) -> Any:
    try:
        return reader(path, *arguments)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise UsageError(f"{path} is not one of Decima's profiles: {error}") from error


def convert(folder: Path) -> dict[str, np.ndarray]:
    """The arrays of a profile file, from a folder such as Decima's spark_env/tpch."""
    sizes = sorted(int(path.name[:-1]) for path in folder.glob("*g") if re.fullmatch(r"[1-9]\d{0,5}g", path.name))
    queries = max((len(list(folder.glob(f"{size}g/adj_mat_*.npy"))) for size in sizes), default=0)
    if not queries:
        raise UsageError(f"{folder} has no folders such as 2g and 5g, with adj_mat_1.npy and task_duration_1.npy")
    graphs = [_read(_graph, folder / f"{sizes[0]}g/adj_mat_{query}.npy") for query in range(1, queries + 1)]
    stages = []
    for size in sizes:
        for query, graph in enumerate(graphs, 1):
            if not np.array_equal(graph, _read(_graph, folder / f"{size}g/adj_mat_{query}.npy")):
                raise UsageError(f"query {query} has one graph at {sizes[0]}g and another at {size}g")
            stages += _read(_durations, folder / f"{size}g/task_duration_{query}.npy", len(graph))

    widest, most = max(map(len, graphs)), max(1, *map(len, stages))
    levels, length = np.zeros((len(stages), most), np.int32), np.zeros((len(stages), most, 3), np.int32)
    durations: list[int] = []
    for row, stage in enumerate(stages):
        for place, (level, lists) in enumerate(sorted(stage.items())):
            levels[row, place], length[row, place] = level, list(map(len, lists))
            durations += (value for one in lists for value in one)
    arrays = {
        "size_gb": np.array(sizes, np.int32),
        "num_stages": np.array(list(map(len, graphs)), np.int32),
        "adjacency": np.array([np.pad(graph, (0, widest - len(graph))) for graph in graphs], np.uint8),
        "levels": levels,
        "list_start": length.cumsum(dtype=np.int32).reshape(length.shape) - length,
        "list_length": length,
        "durations": np.array(durations, np.int32),
    }
    tabulate(profiles.jobs_of(arrays))  # so that what is written can be used
    return arrays
