"""Choosing devices, and laying arrays out on them."""

import contextlib
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxcluster.core.errors import UsageError
from jaxcluster.core.settings import Declaration

AXIS = "devices"


def cores() -> int:
    """How many this process may keep busy, by its affinity, its container's quota and `PJRT_NPROC`."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        limits.append(math.ceil(int(quota) / int(period)))
    with contextlib.suppress(KeyError, ValueError):
        limits.append(int(os.environ["PJRT_NPROC"]))
    return max(1, min(limits))


def split_the_cpu(count: Any, *, beyond_the_cores: bool = False) -> None:
    """Makes `count` devices of the CPU, if it has that many cores, no backend has started and the user set no number.

    A device with episodes of its own keeps a core busy; a thread pool under one device does not.
    """
    chosen = jax.config.jax_num_cpu_devices > 0 or "device_count" in os.environ.get("XLA_FLAGS", "")  # type: ignore[attr-defined]
    if isinstance(count, int) and count > 1 and (beyond_the_cores or count <= (os.cpu_count() or 1)) and not chosen:
        with contextlib.suppress(RuntimeError):  # a backend has started
            jax.config.update("jax_num_cpu_devices", count)
            os.environ["PJRT_NPROC"] = str(count)


def describe(devices: Sequence[Any]) -> str:
    """In words, such as "2 CPU cores"."""
    if devices[0].platform != "cpu":
        return f"{len(devices)} x {devices[0].device_kind} ({devices[0].platform.upper()})"
    return "the CPU, as one device" if len(devices) == 1 else f"{len(devices)} CPU cores"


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
