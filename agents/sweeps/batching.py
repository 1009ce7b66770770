"""Which members share a compiled program, and how many of them run at once."""

import dataclasses
from collections.abc import Hashable, Iterable
from typing import Any

import jax
import numpy as np

from jaxcluster.agents.learner import TrainState
from jaxcluster.agents.sweeps.folder import Member
from jaxcluster.agents.sweeps.tasks import Builder, Task
from jaxcluster.core import devices, machine
from jaxcluster.core.errors import UsageError, argument
from jaxcluster.core.previews import episode_bytes
from jaxcluster.core.trees import total_bytes

_MAX_MEMBERS_AT_ONCE = 512  # each holds a lock, which is an open file


@dataclasses.dataclass(frozen=True)
class Resources:
    devices: int | str = "all"
    memory: float | None = None  # GB for each device; by default half of what it has
    batch: int | None = None  # members on each device; by default as many as fill it

    def local_devices(self) -> list[Any]:
        return devices.first_devices(jax.local_devices(), self.devices)

    def budget(self) -> float:
        """Bytes for each device."""
        if self.memory is not None:
            return min(self.memory * 1e9, machine.memory_limit())
        sharing = len(self.local_devices()) if jax.default_backend() == "cpu" else 1
        return machine.memory_limit() / 2 / sharing


@dataclasses.dataclass(frozen=True)
class Layout:
    devices: int
    each: int  # members on each device
    member_bytes: int

    @property
    def size(self) -> int:
        return self.devices * self.each


def group(builder: Builder, members: Iterable[Member]) -> list[list[Member]]:
    """The members by the program that they need. Runs of one length stay together, since a batch waits for all."""
    keys: dict[int, tuple[Hashable, int]] = {}
    groups: dict[Hashable, list[Member]] = {}
    for member in members:
        if member.configuration not in keys:
            task = builder.task(member.varied)
            keys[member.configuration] = task.program, task.config.updates
        groups.setdefault(keys[member.configuration][0], []).append(member)
    return [sorted(found, key=lambda member: keys[member.configuration][1]) for found in groups.values()]


def estimate_bytes(task: Task) -> int:
    """One member's memory, without compiling: its state twice, a rollout, and what a gradient keeps."""
    config, model = task.config, task.learner.model
    least = config.num_envs * episode_bytes(task.learner.env, task.params)
    if least > machine.memory_limit():  # such a batch may be too large even to trace
        return least
    state = jax.eval_shape(task.learner.init, np.uint32(0), task.params, config)

    def stored_and_kept(state: TrainState) -> tuple[Any, Any]:
        features, carry = model.laid_out((state.episodes.observation, state.episodes.carry))
        taken = model.act(state.weights, carry, features, jax.random.split(jax.random.key(0), config.num_envs))[1].taken
        return (features, carry), jax.vjp(lambda weights: model.score(weights, carry, features, taken), state.weights)[
            1
        ]

    stored, kept = map(total_bytes, jax.eval_shape(stored_and_kept, state))
    rollout = config.rollout_length * (stored + 128 * config.num_envs)
    return 2 * total_bytes(state) + rollout + kept * config.rollout_length // config.minibatches


def lay_out(task: Task, members: int, resources: Resources, member_bytes: int) -> Layout:
    """Equal batches, as wide as the budget allows, and no wider than gains speed."""
    fitting = int(min(resources.budget() / member_bytes, members))
    if not fitting:
        raise UsageError(
            f"one member needs about {member_bytes / 1e9:,.3g} GB, and the memory budget is "
            f"{resources.budget() / 1e9:,.3g} GB; raise {argument('memory')}, or lower num_envs or rollout_length"
        )
    count = min(len(resources.local_devices()), members)
    useful = resources.batch or max(1, machine.tile_size() // task.config.num_envs)
    widest = min(fitting, useful, max(1, _MAX_MEMBERS_AT_ONCE // count))
    batches = -(-members // (widest * count))
    return Layout(count, -(-members // (batches * count)), member_bytes)
