"""Spreading one run over devices and processes. XLA divides the work, and `jax.distributed` connects it."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.learner import TrainState
from jaxcluster.core.devices import first_devices, shardings
from jaxcluster.core.errors import UsageError

_MESSAGE_BYTES = 2048


class Placement:
    """Each device has a share of the episodes and a copy of all else.

    The program is the one-device program, so its means are over the whole batch, and XLA adds the sum
    across devices that the gradient then needs.
    """

    def __init__(self, count: int | str | None, config: TrainConfig) -> None:
        distributed = jax.process_count() > 1
        self.devices = first_devices(jax.devices(), ("all" if distributed else 1) if count is None else count)
        if distributed and len(self.devices) != jax.device_count():
            raise UsageError(f"a run across processes uses all their {jax.device_count()} devices, not {count}")
        if config.blocks % len(self.devices):
            multiple = len(self.devices) * config.num_envs // config.blocks
            raise UsageError(
                f"on {len(self.devices)} devices num_envs must be a multiple of {multiple}, not {config.num_envs}"
            )
        self.whole, split = shardings(self.devices)
        parts: dict[str, Any] = {field.name: self.whole for field in dataclasses.fields(TrainState)}
        parts["episodes"] = split
        self.state = TrainState(**parts)
        self._gather = jax.jit(lambda state: state, out_shardings=self.whole)

    def readable(self, state: TrainState) -> TrainState:
        """`state` such that this process can read all of it. Every process must call this."""
        return self._gather(state) if jax.process_count() > 1 else state


def leads() -> bool:
    """Whether this is the process that writes files and reports progress."""
    return jax.process_index() == 0


def _exchange(text: str) -> list[str]:
    padded = text.encode(errors="replace")[:_MESSAGE_BYTES].ljust(_MESSAGE_BYTES, b"\0")
    rows = multihost_utils.process_allgather(np.frombuffer(padded, np.uint8))
    return [row.tobytes().rstrip(b"\0").decode(errors="replace") for row in rows]


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Work that every process enters. If it fails in one it fails in all, so that none is left waiting."""
    if jax.process_count() == 1:
        yield
        return
    try:
        yield
    except Exception as error:
        _exchange(str(error) or repr(error))
        raise
    for process, message in enumerate(_exchange("")):
        if message:
            raise UsageError(f"process {process} stopped: {message}")


def require_agreement(data: Any, otherwise: str) -> None:
    """Checks that every process holds the same plain data."""
    if jax.process_count() > 1:
        digests = _exchange(hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest())
        if len(set(digests)) > 1:
            raise UsageError(otherwise)
