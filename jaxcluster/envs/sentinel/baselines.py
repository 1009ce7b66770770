"""The four policies of SENTINEL's evaluation script."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.core.keys import Stream
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import Params, param
from jaxcluster.dynamics.arrays import masked_argmax, masked_argmin, reduce_any, take
from jaxcluster.dynamics.scheduling import ALLOCATE, PREEMPT, REQUEST_INFO, TICK, VERIFY
from jaxcluster.envs.sentinel import readouts
from jaxcluster.envs.sentinel.actions import allocation_order
from jaxcluster.envs.sentinel.observation import Observation
from jaxcluster.envs.sentinel.observe import observe
from jaxcluster.envs.sentinel.types import OMITTED, QUEUED, RUNNING, WORKERS, State

_RANDOM_SLOTS = (ALLOCATE, ALLOCATE, REQUEST_INFO, VERIFY, PREEMPT, TICK)


class _Choices:
    """The jobs and the GPU that every one of the policies would name."""

    def __init__(self, seen: Observation) -> None:
        jobs = seen.jobs
        self.queued = masked_argmin(allocation_order(jobs.deadline, jobs.memory), jobs.status == QUEUED)
        self.running = masked_argmin(jobs.deadline, jobs.status == RUNNING)
        self.gpu = masked_argmin(-seen.gpus.free, seen.gpus.free >= 0)  # even one that is down

    def action(self, kind: ArrayLike, worker: ArrayLike) -> jax.Array:
        """An action of this type, or a tick if no job suits it."""
        job = jnp.where(kind == ALLOCATE, self.queued, self.running)
        idle = (job < 0) | (kind == TICK)
        named = (job, jnp.where(kind == ALLOCATE, self.gpu, OMITTED), worker)
        fields = jnp.where(idle, TICK, kind), *(jnp.where(idle, OMITTED, field) for field in named), 0
        return jnp.stack([jnp.asarray(field, jnp.int32) for field in fields])

    def routine(self, suspicious: jax.Array) -> jax.Array:
        """The type: verify if `suspicious` and a job runs, else allocate if one waits, else ask."""
        return jnp.where(suspicious & (self.running >= 0), VERIFY, jnp.where(self.queued >= 0, ALLOCATE, REQUEST_INFO))


def random_action(seen: Observation, slot: jax.Array, worker: jax.Array) -> jax.Array:
    return _Choices(seen).action(take(jnp.array(_RANDOM_SLOTS, jnp.int32), slot), worker)


class Random(Policy[Observation, jax.Array], Params):
    """A random type, with allocate twice as likely as each other, and a random worker."""

    def act(self, key: jax.Array, memory: Any, observation: Observation) -> tuple[Any, jax.Array]:
        stream = Stream(key)
        slot, worker = stream.integers(0, len(_RANDOM_SLOTS) - 1), stream.integers(0, WORKERS - 1)
        return memory, random_action(observation, slot, worker)


class Blind(Policy[Observation, jax.Array], Params):
    """Gives every job to the first worker."""

    def act(self, key: jax.Array, memory: Any, observation: Observation) -> tuple[Any, jax.Array]:
        return memory, _Choices(observation).action(ALLOCATE, 0)


class Trust(Policy[Observation, jax.Array], Params):
    """Allocates by the ledger, and verifies at intervals or while the audit is alarmed.

    Attributes:
        verify_every: The steps between routine verifications.
        alarm: It verifies whenever an anomaly is above this.
    """

    verify_every: int = param(4, "steps between routine verifications", low=1)
    alarm: float = param(0.55, "verify whenever an anomaly is above this", low=0)

    def act(self, key: jax.Array, memory: Any, observation: Observation) -> tuple[Any, jax.Array]:
        choices, workers, cluster = _Choices(observation), observation.workers, observation.cluster
        alarmed = reduce_any(workers.anomaly > self.alarm) | (cluster.adversary_anomaly > self.alarm)
        kind = choices.routine((cluster.t % self.verify_every == 0) | alarmed)
        favourite = readouts.pick_worker(workers.trust, workers.calls, workers.gap)
        return memory, choices.action(kind, jnp.where(kind == ALLOCATE, favourite, OMITTED))


class OracleLite(Policy[State, jax.Array], Params):
    """Knows the most reliable worker, and whether an attack is still undetected."""

    privileged = True

    def act(self, key: jax.Array, memory: Any, observation: State) -> tuple[Any, jax.Array]:
        choices, counters = _Choices(observe(observation)), observation.counters
        best = masked_argmax(take(readouts.TRUE_RELIABILITY, observation.workers.behaviour), True)
        kind = choices.routine(counters.attempts > counters.detections)
        return memory, choices.action(kind, jnp.where(kind == VERIFY, OMITTED, best))
