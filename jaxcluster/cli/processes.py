"""The flags that join one `train` to others through `jax.distributed`."""

import argparse
import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

import jax

from jaxcluster.cli import output
from jaxcluster.cli.parsing import Parser
from jaxcluster.core import accelerators
from jaxcluster.core.errors import UsageError, import_extra

# JAX's method of detection, by a variable that the launcher sets. Inside a Slurm job, mpirun's tasks have Slurm's too.
_LAUNCHED_BY = {
    "OMPI_MCA_orte_hnp_uri": "ompi",  # up to Open MPI 4
    "OMPI_COMM_WORLD_SIZE": "mpi4py",
    "SLURM_STEP_NODELIST": "slurm",
}
_OF_A_TPU_POD = ("TPU_WORKER_HOSTNAMES", "TPU_PROCESS_ADDRESSES")  # on Kubernetes; elsewhere a pod sets none
_NOT_LAUNCHED = (
    "--distributed needs srun or mpirun, or a TPU pod; otherwise give --coordinator, --num-processes, --process-id"
)


def add_flags(parser: Parser) -> None:
    parser.add_argument("--distributed", action="store_true", help="one run across srun, mpirun or a TPU pod")
    parser.add_argument("--coordinator", metavar="HOST:PORT", help="or across processes started by hand: process 0")
    parser.add_argument("--num-processes", type=int, metavar="N", help="with --coordinator")
    parser.add_argument("--process-id", type=int, metavar="I", help="with --coordinator, from 0")


def _by_hand(address: str | None, count: int | None, index: int | None) -> dict[str, Any]:
    if address is None or count is None or index is None:
        raise UsageError("--coordinator, --num-processes and --process-id go together")
    parts = re.fullmatch(r"(.+):(\d{1,5})", address)
    if parts is None or not 0 < int(parts[2]) < 2**16:
        raise UsageError(f"--coordinator must be HOST:PORT, not {address!r}")
    if not 0 <= index < count:
        raise UsageError(f"--process-id must be at least 0 and below --num-processes ({count}), not {index}")
    loopback = parts[1] in ("localhost", "[::1]") or parts[1].startswith("127.")
    return {
        "coordinator_address": address,
        "num_processes": count,
        "process_id": index,
        "cluster_detection_method": "deactivate",
        "coordinator_bind_address": address if loopback else None,  # otherwise it listens on every interface
    }


def _own_gpus() -> list[int] | None:
    """All the GPUs that this task sees, if none can be another's. Otherwise JAX gives it one, by its local rank."""
    visible, tasks = os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ.get("SLURM_NTASKS")
    if not visible or "JAX_LOCAL_DEVICE_IDS" in os.environ:
        return None
    count, alone = len(visible.split(",")), tasks is not None and tasks == os.environ.get("SLURM_STEP_NUM_NODES")
    if neighbours := os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE"):  # Slurm then counts mpirun's daemons, not its tasks
        alone = neighbours == "1"
    return list(range(count)) if count == 1 or alone else None


def _by_launcher() -> dict[str, Any]:
    if found := [kind for name, kind in _LAUNCHED_BY.items() if name in os.environ]:
        if found[0] == "mpi4py":
            import_extra("mpi4py", "mpi")
        return {"cluster_detection_method": found[0], "local_device_ids": _own_gpus()}
    if "libtpu" in accelerators.plugins() or any(name in os.environ for name in _OF_A_TPU_POD):
        return {}  # JAX asks the pod
    raise UsageError(_NOT_LAUNCHED)


def _join(options: dict[str, Any]) -> None:
    # Only process 0 writes the cache. Next time it would not compile, and the others would wait for its autotuning.
    jax.config.update("jax_enable_compilation_cache", False)
    try:
        jax.distributed.initialize(**options)
    except ValueError as error:
        raise UsageError(f"{_NOT_LAUNCHED} (JAX says: {error})") from error


@contextlib.contextmanager
def joined(arguments: argparse.Namespace) -> Iterator[None]:
    given = arguments.coordinator, arguments.num_processes, arguments.process_id
    if not arguments.distributed and given == (None, None, None):
        yield
        return
    options = _by_launcher() if given == (None, None, None) else _by_hand(*given)
    output.note("waiting for the other processes")
    saved = os.dup(1)
    os.dup2(2, 1)  # Gloo, which connects CPUs, prints from C++
    try:
        _join(options)
        output.note(f"process {jax.process_index()} has {jax.local_device_count()} of {jax.device_count()} devices")
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
