"""Reading a list of nodes and a list of pods."""

import dataclasses

import numpy as np

from jaxcluster.core.files import Location
from jaxcluster.workloads.traces import cells
from jaxcluster.workloads.traces.header import Layout, find_header, require_columns
from jaxcluster.workloads.traces.rows import Rows
from jaxcluster.workloads.traces.source import excerpt, read_source
from jaxcluster.workloads.traces.table import Table

MOST_NODES, MOST_PODS = 2**16, 2**17
MOST_GPUS, MOST_MODELS = 16, 31
_MOST_CPU, _MOST_MEMORY = 2_048_000, 2**30  # of a node
_MOST_KINDS, _MOST_REQUESTS = 1024, 4096  # distinct nodes, and distinct pods
_WHOLE = 1000

_AMOUNTS = {"cpu": "cpu_milli", "memory": "memory_mib"}
_NODES = Layout("node list", {**_AMOUNTS, "gpus": "gpu"}, {"id": "sn name", "partition": "model"})
_PODS = Layout(
    "pod list", {**_AMOUNTS, "gpus": "num_gpu", "share": "gpu_milli"}, {"id": "name", "partition": "gpu_spec"}
)


@dataclasses.dataclass(frozen=True)
class NodeList:
    cpu: np.ndarray
    memory: np.ndarray
    gpus: np.ndarray
    model: np.ndarray  # places in `models`
    models: tuple[str, ...]
    notes: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class PodList:
    cpu: np.ndarray
    memory: np.ndarray
    gpus: np.ndarray
    share: np.ndarray
    models: np.ndarray  # a bit for each model that the pod accepts
    spec: np.ndarray  # the rank of its `gpu_spec` among the list's, as text
    notes: tuple[str, ...]


class _List:
    """A table of whole amounts, in which any wrong row is an error."""

    def __init__(self, path: Location, layout: Layout) -> None:
        source = read_source(path, layout.name)
        if (found := find_header(source, [layout])) is None:
            names = ", ".join(choices.split()[0] for choices in layout.needed.values())
            raise source.error(f"has no header with the columns {names}")
        require_columns(source, *found)
        self.table: Table = Rows(source, *found).read()
        self.table.whole = True
        self.kept = np.array([not cells.is_total(name) for name in self.table.text("id")], bool)
        self.amounts = {role: self._amounts(role) for role in layout.needed}
        self.notes = list(self.table.notes)
        self.note(~self.kept, "Rows of totals, which are left out")

    def _amounts(self, role: str) -> np.ndarray:
        values = self.table.numbers(role)
        self.mark(np.isnan(values) & ~self.table.malformed, role, "is missing")
        self.mark(values < 0, role, "is negative")
        self.mark(np.isfinite(values) & (values != np.round(values)), role, "is not a whole number")
        return np.nan_to_num(values).clip(0, 2**31 - 1).astype(np.int64)

    def mark(self, wrong: np.ndarray, role: str, problem: str) -> None:
        if (rows := np.flatnonzero(wrong & self.kept)).size:
            cell = self.table.columns[role][rows[0]].strip()
            self.table.malformed[rows] = True
            self.table.reject(
                int(rows[0]), " ".join([self.table.titles[role], *[excerpt(cell, 60)] * bool(cell), problem])
            )

    def require_sound(self, most: int) -> None:
        """After all marks, so that the error has the first wrong row and counts them all."""
        if wrong := self.table.malformed_count:
            others = f" ({wrong:,} rows are wrong in all)" if wrong > 1 else ""
            raise self.table.source.error(f"has a wrong row at {self.table.example()}{others}")
        if not 0 < (size := int(self.kept.sum())) <= most:
            raise self.table.source.error(f"has {size:,} rows; it needs from 1 to {most:,}")

    def note(self, rows: np.ndarray, what: str) -> None:
        if rows.any():
            where = f"line {self.table.places[int(rows.argmax())]} of {self.table.source.path}"
            self.notes.append(f"{what}: {int(rows.sum()):,}. The first is at {where}.")

    def limit_distinct(self, columns: list[np.ndarray], most: int, what: str) -> None:
        if (distinct := len(np.unique(np.stack(columns, axis=1), axis=0))) > most:
            raise self.table.source.error(
                f"has {distinct:,} distinct {what}, and the limit is {most:,}; round the amounts"
            )


def read_nodes(path: Location) -> NodeList:
    rows = _List(path, _NODES)
    for role, most in (("cpu", _MOST_CPU), ("memory", _MOST_MEMORY), ("gpus", MOST_GPUS)):
        rows.mark(rows.amounts[role] > most, role, f"is over the limit of {most:,}")
    rows.require_sound(MOST_NODES)
    cpu, memory, gpus = (amounts[rows.kept] for amounts in rows.amounts.values())
    if not gpus.any():
        raise rows.table.source.error("has no node with a GPU")
    names = rows.table.text("partition")[rows.kept]
    models = tuple(sorted(set(names[gpus > 0])))
    if len(models) > MOST_MODELS:
        raise rows.table.source.error(f"has {len(models):,} GPU models, and the limit is {MOST_MODELS}")
    model = np.where(gpus > 0, np.searchsorted(np.array(models, object), names), 0)
    rows.limit_distinct([cpu, memory, gpus, model], _MOST_KINDS, "nodes")
    return NodeList(cpu, memory, gpus, model, models, tuple(rows.notes))


def read_pods(path: Location, nodes: NodeList) -> PodList:
    """A pod that none of the `nodes` could ever host is kept, since it is demand, and noted."""
    rows = _List(path, _PODS)
    cpu, memory, gpus, share = rows.amounts.values()
    rows.mark((gpus == 1) & ((share == 0) | (share > _WHOLE)), "share", "must be from 1 to 1000 for a pod with one GPU")
    rows.mark((gpus > 1) & (share != _WHOLE), "share", "must be 1000 for a pod with several GPUs")
    rows.mark((gpus == 0) & (share > 0), "share", "must be 0 for a pod with no GPU")
    rows.mark(gpus > MOST_GPUS, "gpus", f"is over the limit of {MOST_GPUS}")
    rows.require_sound(MOST_PODS)
    if not gpus[rows.kept].any():
        raise rows.table.source.error("has no pod that asks for a GPU")

    specs, spec = np.unique(rows.table.text("partition"), return_inverse=True)
    named = [{name.strip() for name in text.split("|")} - {""} for text in specs]
    bits = [sum(1 << at for at, model in enumerate(nodes.models) if model in names) for names in named]
    constrained = np.array([bool(names) for names in named])[spec] & (gpus > 0)
    models = np.where(constrained, np.array(bits)[spec], 2**MOST_MODELS - 1)
    columns = [column[rows.kept] for column in (cpu, memory, gpus, share, models, spec)]
    rows.limit_distinct(columns, _MOST_REQUESTS, "requests")

    unknown = rows.kept & constrained & np.array([not names <= set(nodes.models) for names in named])[spec]
    if unknown.any():
        example = excerpt(min(named[spec[unknown.argmax()]] - set(nodes.models)), 40)
        rows.note(unknown, f"Pods that name a GPU model that no node has, such as {example}")
    hosted = np.zeros(len(cpu), bool)
    for node in np.unique(np.stack([nodes.cpu, nodes.memory, nodes.gpus, nodes.model], axis=1), axis=0):
        hosted |= (cpu <= node[0]) & (memory <= node[1]) & (gpus <= node[2]) & (models >> node[3] & 1 == 1)
    rows.note(rows.kept & ~hosted, "Pods that fit on no node even when it is empty, and count as demand all the same")
    cpu, memory, gpus, share, models, spec = columns
    return PodList(cpu, memory, gpus, share, models, spec, tuple(rows.notes))
