"""What the machine at hand can hold, and what it runs."""

import contextlib
import functools
import importlib.metadata
import os
import platform
from pathlib import Path

import jax

import jaxcluster
from jaxcluster.core.errors import UsageError


def tile_size(on_cpu: int = 256) -> int:
    """How many episodes to step together: few enough for a CPU's cache, enough to fill an accelerator."""
    return on_cpu if jax.default_backend() == "cpu" else 16384


def step_on_one_thread() -> None:
    """For a program that only steps environments, before it starts a backend. `PJRT_NPROC` overrides it.

    Otherwise XLA may hand each of a step's hundreds of small loops to a thread pool, which can double the CPU
    time and saves next to no wall time.
    """
    os.environ.setdefault("PJRT_NPROC", "1")


def memory_limit() -> float:
    """Bytes that JAX may hold on the default device; infinite where the system does not say."""
    stats = jax.local_devices()[0].memory_stats()
    if stats and "bytes_limit" in stats:
        return stats["bytes_limit"]
    return _host_memory()


@functools.cache
def _host_memory() -> float:
    limits = [float("inf")]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for container_limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(Path("/sys/fs/cgroup", container_limit).read_text()))
    return min(limits)


def require_memory(needed: float, what: str, remedy: str) -> None:
    limit = memory_limit()
    if needed <= limit:
        return
    held = f"the device has {limit / 1e9:,.1f} GB"
    if jax.local_devices()[0].platform == "gpu":
        newer = "XLA_CLIENT_MEM_FRACTION"  # JAX refuses to start with both
        variable = newer if os.environ.get(newer) else "XLA_PYTHON_CLIENT_MEM_FRACTION"
        held = f"JAX may use {limit / 1e9:,.1f} GB of the GPU (the share is {variable}, by default 0.75)"
    raise UsageError(f"{what} needs about {needed / 1e9:,.1f} GB of memory and {held}; {remedy}")


def compiled_bytes(compiled: jax.stages.Compiled) -> int:
    """The peak memory of a compiled function, as XLA plans it."""
    plan = compiled.memory_analysis()
    if plan is None:
        return 0
    held = plan.argument_size_in_bytes + plan.output_size_in_bytes - plan.alias_size_in_bytes
    return held + plan.temp_size_in_bytes


def describe() -> dict[str, str]:
    """The device and the versions, to store beside a result."""
    libraries = {name: importlib.metadata.version(name) for name in ("jax", "jaxlib", "flax", "optax", "numpy")}
    device = jax.local_devices()[0].device_kind
    return {
        "device": device,
        "threads": os.environ.get("PJRT_NPROC", "all"),
        "jaxcluster": jaxcluster.__version__,
        "python": platform.python_version(),
        **libraries,
    }
