"""Spreading one run over devices and processes. `shard_map` divides the work, and `jax.distributed` connects it."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.learner import Learner, TrainState
from jaxcluster.agents.minibatches import Slices
from jaxcluster.agents.models import is_recurrent
from jaxcluster.agents.shards import Shards
from jaxcluster.core.devices import first_devices, shardings
from jaxcluster.core.errors import UsageError

_MESSAGE_BYTES = 2048


class Placement:
    """Each device has a share of the episodes and a copy of all else. `init` and `chunk` are the learner's, jitted.

    Without a `count` it takes the most CPU devices that divide the batch, or one accelerator, or as many as a
    resumed run `had`.
    """

    def __init__(self, learner: Learner, config: TrainConfig, count: int | str | None, had: int | None = None) -> None:
        multiple, available = Slices.of(config, is_recurrent(learner.network)).of_episodes, jax.devices()
        if jax.process_count() > 1:
            if count not in (None, "all", len(available)):
                raise UsageError(f"a run across processes uses all their {len(available)} devices, not {count}")
            count = "all"
        elif count is None:
            most = min(len(available), had or (len(available) if available[0].platform == "cpu" else 1))
            count = max(n for n in range(1, most + 1) if config.num_envs % (n * multiple) == 0)
        self.devices = first_devices(available, count)
        if config.num_envs % (multiple := multiple * len(self.devices)):
            raise UsageError(
                f"on {len(self.devices)} devices num_envs must be a multiple of {multiple}, not {config.num_envs}"
            )
        self.whole, split = shardings(self.devices)
        self.state = learner.layout(self.whole, split)
        learner = dataclasses.replace(learner, shards=Shards(len(self.devices)))
        self.init = self._on_each(learner.init, (self.whole,) * 3, self.state)
        self.chunk = self._on_each(learner.chunk, (self.state, *[self.whole] * 4), (self.state, self.whole))
        self._gather = jax.jit(lambda state: state, out_shardings=self.whole)

    def _on_each(self, function: Callable[..., Any], inputs: Any, outputs: Any) -> Any:
        if len(self.devices) > 1:
            in_specs, out_specs = jax.tree.map(lambda sharding: sharding.spec, (inputs, outputs))
            # Unchecked, gradients stay each device's own until they are summed, and a carry may start as a constant.
            function = jax.shard_map(
                function, mesh=self.whole.mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False
            )
        return jax.jit(function, in_shardings=inputs, out_shardings=outputs)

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
