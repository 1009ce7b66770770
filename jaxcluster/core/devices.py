"""Choosing devices, and laying arrays out on them."""

import contextlib
import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxcluster.core.errors import UsageError
from jaxcluster.core.settings import Declaration

AXIS = "devices"


def split_the_cpu(count: Any) -> None:
    """For a command, before it starts a backend: makes `count` devices of the CPU, if it has that many cores.

    A device with episodes of its own keeps a core busy; a thread pool under one device does not.
    """
    chosen = "JAX_NUM_CPU_DEVICES" in os.environ or "device_count" in os.environ.get("XLA_FLAGS", "")
    if isinstance(count, int) and 1 < count <= (os.cpu_count() or 1) and not chosen:
        with contextlib.suppress(RuntimeError):  # a backend has started
            jax.config.update("jax_num_cpu_devices", count)
            os.environ["PJRT_NPROC"] = str(count)


def first_devices(available: Sequence[Any], count: int | str) -> list[Any]:
    """`count` of the `available` devices, or "all"."""
    if count == "all":
        return list(available)
    wanted = Declaration(1, low=1, static=True).cast("devices", count)
    if wanted > len(available):
        raise UsageError(f"{wanted} devices were asked for, and JAX sees {len(available)} ({available[0].platform})")
    return list(available[:wanted])


def shardings(devices: Sequence[Any]) -> tuple[NamedSharding, NamedSharding]:
    """How to keep an array whole on each device, and how to split its first axis among them."""
    mesh = Mesh(np.array(devices), (AXIS,))
    return NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec(AXIS))
