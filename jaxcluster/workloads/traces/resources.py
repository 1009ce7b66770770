"""The size of a job in Slurm's lists of resources, and what those lists leave in doubt."""

import functools
import math
import re

import numpy as np

from jaxcluster.workloads.traces.cells import BAD, clean
from jaxcluster.workloads.traces.doubts import Doubt
from jaxcluster.workloads.traces.header import key
from jaxcluster.workloads.traces.table import Table

_AMOUNT = re.compile(r"\d{1,9}(\.\d+)?")
_GRES = re.compile(r"(?:gres[:/])?(?:gpu|7696487)(?::(?!\d+$)[\w.-]+)?(?:[:=](\d{1,9}))?")  # the number is gpu's id
_NODES = re.compile(r"(?:^|,)\s*node=(\d{1,9})\s*(?:,|$)", re.IGNORECASE)
_SHARED = re.compile(r"(?:^|,|gres/)(?:shard|mps)[:=]", re.IGNORECASE)
_MIG = re.compile(r"gpu:[^=,]*(?:\dg[._]\d+gb|(?<![a-z])mig)", re.IGNORECASE)
NO_GPUS = "Slurm records GPUs only if AccountingStorageTRES has gres/gpu; to count processors, choose the unit cpu"


def sizes(table: Table, unit: str) -> np.ndarray:
    """Before Slurm 20.11, a site that tracked no GPUs in AllocTRES had them in AllocGRES."""
    if _kind(table) == "allocgres" and unit == "cpu":
        return table.numbers(table.require("cpus", "AllocTRES or AllocCPUS"))
    size = np.full(len(table), np.nan)
    if _kind(table) != "allocgres":
        size = table.values("tres", functools.partial(_in_tres, unit=unit), "a list such as cpu=4,gres/gpu=1")
    if unit == "gpu" and "gres" in table:
        allocated = table.values("gres", gpus_in_gres, "a list such as gpu:2", needed=_kind(table) == "allocgres")
        size = np.fmax(size, allocated) if _kind(table) == "reqtres" else np.where(np.isnan(size), allocated, size)
    return size


def node_counts(table: Table) -> np.ndarray:
    """From the list of resources, or else from NNodes, which sacct shortens to forms such as 1.50K."""

    def listed(cell: str) -> float:
        return float(found[1]) if (found := _NODES.search(clean(cell))) else math.nan

    def counted(cell: str) -> float:
        text = clean(cell).upper()
        return table.number(text.removesuffix("K")) * (1024 if text.endswith("K") else 1)

    nodes = table.values("tres", listed, "a list")
    if "nodes" in table and np.isnan(nodes).any():
        return np.where(np.isnan(nodes), table.values("nodes", counted, "a number", needed=False), nodes)
    return nodes


def unallocated(table: Table) -> np.ndarray:
    return (table.text("tres") == "") if _kind(table) == "alloctres" else np.zeros(len(table), bool)


def doubts(table: Table, unit: str) -> list[Doubt]:
    blank = "Jobs that ran with an empty AllocTRES ({count}) have no known size, and are left out."
    found = [Doubt(unallocated(table), "no_resources", blank, always=True)]
    if _kind(table) == "reqtres" and "gres" not in table:
        asked = (
            "Sizes are from ReqTRES, and a job can hold more than it asks for, as with --exclusive: export AllocTRES."
        )
        found.append(Doubt(np.ones(len(table), bool), None, asked, always=True))
    if unit == "gpu":
        shared = (
            "Jobs on shares of a GPU, gres/shard or gres/mps ({count}), are left out, so the load is too low: the log"
            " does not say how many shares make a GPU."
        )
        sliced = (
            "Jobs on MIG slices ({count}, with {share}) count each slice as a whole GPU; count the cluster's so too."
        )
        found.append(Doubt(_matching(table, _SHARED), "no_resources", shared, always=True))
        found.append(Doubt(_matching(table, _MIG), None, sliced, always=True))
    return found


def _kind(table: Table) -> str:
    return key(table.titles["tres"])


def _matching(table: Table, pattern: re.Pattern[str]) -> np.ndarray:
    found = np.zeros(len(table), bool)
    for column in (table.columns[role] for role in ("tres", "gres") if role in table):
        if cells := set(filter(pattern.search, set(column))):
            found |= np.fromiter(map(cells.__contains__, column), bool, len(column))
    return found


def _in_tres(cell: str, unit: str) -> float:
    entries = [entry.partition("=") for entry in clean(cell).lower().split(",") if entry]
    amounts = {name.strip(): amount.strip() for name, _, amount in entries}
    name = "gres/gpu" if unit == "gpu" else "cpu"
    counts = [amounts[name]] if name in amounts else [n for kind, n in amounts.items() if kind.startswith(name + ":")]
    if not all(sign for _, sign, _ in entries) or not all(map(_AMOUNT.fullmatch, counts)):
        return BAD
    return sum(map(float, counts)) if counts else math.nan


def gpus_in_gres(cell: str) -> float:
    """Such as gpu:2, gpu:v100:2(IDX:0-1) or just gpu."""
    entries = [entry.strip() for entry in re.sub(r"\([^()]*\)", "", clean(cell).lower()).split(",")]
    found = [_GRES.fullmatch(entry) for entry in entries if _GRES.match(entry) and not re.match(r"gpu\w", entry)]
    if not all(found):
        return BAD
    return sum(float(match[1] or 1) for match in found if match) if found else math.nan
