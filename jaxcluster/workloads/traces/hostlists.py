"""Slurm's lists of nodes, such as gpu[01-04,09],cpu7. ClusterShell reads the notation."""

import functools
import math
import re

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

MOST_NODES = 100_000
_SLURMS = re.compile(r"[\w.,\[\]-]+", re.ASCII)  # ClusterShell would take other signs for operators
_ONE_BRACKET = re.compile(r"([^\[\],]*)\[([\d,-]+)\]([^\[\],]*)")
_ITEM = re.compile(r"(?:[^,\[]|\[[^\]]*\]?)+")


class NodeNames:
    """Numbers the nodes in the order in which they are met."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self._piece = functools.cache(self._expanded)

    def of(self, hostlist: str) -> set[int] | None:
        """None if it is no list of nodes. A log has few distinct ranges and many lists, so each range is read once."""
        if not _SLURMS.fullmatch(hostlist):
            return None
        nodes: set[int] = set()
        for item in _ITEM.findall(hostlist):
            parts = _ONE_BRACKET.fullmatch(item)
            for piece in [f"{parts[1]}[{one}]{parts[3]}" for one in parts[2].split(",")] if parts else [item]:
                if (found := self._piece(piece)) is None:
                    return None
                nodes.update(found)
        return nodes or None

    def _expanded(self, piece: str) -> list[int] | None:
        ranges = (re.findall(r"(\d+)(?:-(\d+))?", inside) for inside in re.findall(r"\[(.*?)\]", piece))
        try:
            size = math.prod(sum(abs(int(high or low) - int(low)) + 1 for low, high in own) for own in ranges)
            names = list(NodeSet(piece, resolver=RESOLVER_NOGROUP)) if size <= MOST_NODES else None
        except (NodeSetException, ValueError):
            return None
        return None if names is None else [self.numbers.setdefault(name, len(self.numbers)) for name in names]
