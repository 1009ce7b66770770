"""A generated cluster with the proportions of Alibaba's."""

import numpy as np

from jaxcluster.workloads.placement.lists import NodeList

_MODELS = ("G2", "G3", "P100", "T4", "V100M16", "V100M32")
# Nodes in a hundred, cores, GiB, GPUs and model.
_KINDS = (
    (46, 96, 384, 8, "G2"),
    (32, 104, 512, 2, "T4"),
    (9, 16, 120, 2, "P100"),
    (3, 128, 768, 8, "G3"),
    (3, 32, 128, 4, "V100M16"),
    (2, 64, 256, 2, "P100"),
    (2, 96, 768, 8, "V100M32"),
    (2, 8, 32, 1, "V100M16"),
    (1, 96, 384, 4, "T4"),
)


def synthetic_nodes(size: int) -> NodeList:
    shares, cores, gib, gpus, model = np.array([(*numbers, _MODELS.index(name)) for *numbers, name in _KINDS]).T
    kind = np.searchsorted(np.cumsum(shares), 100 * (np.arange(size) + 0.25) / size)
    return NodeList(1000 * cores[kind], 1024 * gib[kind], gpus[kind], model[kind], _MODELS)
