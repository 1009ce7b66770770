"""A cluster's nodes, as Slurm's `sinfo` lists them."""

import re
from typing import NamedTuple

import numpy as np

from jaxcluster.core.files import Location
from jaxcluster.workloads.traces import resources
from jaxcluster.workloads.traces.header import Layout
from jaxcluster.workloads.traces.hostlists import MOST_NODES, NodeNames
from jaxcluster.workloads.traces.listings import read_listing, require_sound
from jaxcluster.workloads.traces.source import excerpt

EXPORT = 'sinfo -N -o "%N|%P|%G"'
MOST_GPUS_A_NODE = 4096
_TYPE = re.compile(r"(?:^|,)\s*gpu:(?:([\w.-]+):)?\d")
_LAYOUT = Layout("sinfo", needed={"node": "NODELIST HOSTNAMES", "gres": "GRES"}, optional={"partition": "PARTITION"})


class Node(NamedTuple):
    gpus: int
    partitions: frozenset[str] = frozenset()  # with none, it takes any job
    gpu_type: str = ""  # if all its GPUs are of one that has a name


def load_nodes(path: Location) -> tuple[tuple[Node, ...], list[str]]:
    """The nodes that have GPUs, in the file's order, and notes. A node has a row for each partition that it is in."""
    table = read_listing(path, "list of nodes", _LAYOUT, EXPORT, has_empty_cells=False)
    counts = np.nan_to_num(table.values("gres", resources.gpus_in_gres, "a list such as gpu:8"))
    names, nodes = NodeNames(), dict[int, Node]()
    rows = zip(table.text("node"), table.text("partition"), table.text("gres"), map(int, counts), strict=True)
    for row, (hostlist, partition, gres, gpus) in enumerate(rows):
        numbers = names.of(hostlist)
        if len(names.numbers) > MOST_NODES:
            raise table.source.error(f"is too large: the limit is {MOST_NODES:,} nodes")
        if numbers is None:
            table.reject(row, f"{excerpt(hostlist)} is not a node, or a list of up to {MOST_NODES:,}")
        elif gpus > MOST_GPUS_A_NODE:
            table.reject(row, f"{excerpt(gres)} is over the limit of {MOST_GPUS_A_NODE:,} GPUs a node")
        elif any(nodes[number].gpus != gpus for number in numbers if number in nodes):
            table.reject(row, f"{excerpt(hostlist)} has another number of GPUs in an earlier row")
        named = frozenset(filter(None, (name.strip().rstrip("*") for name in partition.split(","))))
        types = set(_TYPE.findall(gres.lower()))
        gpu_type = types.pop() if len(types) == 1 else ""
        for number in sorted(numbers or ()):
            nodes[number] = Node(gpus, named | nodes.get(number, Node(0)).partitions, gpu_type)
    require_sound(table)

    with_gpus = tuple(node for node in nodes.values() if node.gpus)
    if not with_gpus:
        raise table.source.error("has no node with GPUs, which GRES gives as in gpu:8")
    note = f"The list of nodes has {len(with_gpus):,} with {sum(node.gpus for node in with_gpus):,} GPUs in all"
    others = len(nodes) - len(with_gpus)
    return with_gpus, [note + (f", and {others:,} without GPUs, which are left out." if others else "."), *table.notes]
