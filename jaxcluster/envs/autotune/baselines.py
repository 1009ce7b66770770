"""Scripted controllers for `Autotune-v0`. Their constants are traced, so they can be tuned like an agent."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float32, Int32

from jaxcluster.core.keys import Stream
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import Params, param, probability
from jaxcluster.dynamics.arrays import count_down, take
from jaxcluster.envs.autotune import types
from jaxcluster.envs.autotune.types import HIGH, LIMITS, LOW, MEDIUM, Entry, Observation


def _first(*rules: tuple[jax.Array, int]) -> jax.Array:
    """The action of the first rule whose condition holds."""
    action = jnp.int32(types.NOTHING)
    for condition, chosen in reversed(rules):
        action = jnp.where(condition, chosen, action)
    return action


class Random(Policy[Observation, jax.Array], Params):
    """Uniform over the ten actions."""

    def act(self, key: jax.Array, memory: Any, observation: Observation) -> tuple[Any, jax.Array]:
        return memory, Stream(key).integers(0, len(types.ACTIONS) - 1)


class Static(Policy[Observation, jax.Array], Params):
    """Grows the pool to a fixed size, and leaves everything else alone.

    Attributes:
        pool: The size to reach, as a share of the largest pool.
    """

    pool: float = probability(0.875, "the size to reach, as a share of the largest pool")

    def act(self, key: jax.Array, memory: Any, observation: Observation) -> tuple[Any, jax.Array]:
        return memory, _first((observation[Entry.COST_PRESSURE] < self.pool, types.POOL_UP))


class _Notes(struct.PyTreeNode):
    """What the autoscaler remembers, mostly of its own actions."""

    load: Float32[Array, ""]  # smoothed
    since_growth: Int32[Array, ""]
    quiet: Int32[Array, ""]  # steps in a row with the load below the band
    batch: Int32[Array, ""]
    mode: Int32[Array, ""]
    mode_left: Int32[Array, ""]  # steps that will still be observed in this mode


class Threshold(Policy[Observation, jax.Array], Params):
    """Keeps the load within a band around a target, as Kubernetes' HPA does, with alarms for backlog and drift.

    The backlog is the waiting requests, in thousands. The load is the utilisation at normal speed, plus backlog.

    Attributes:
        target: The load to keep.
        tolerance: Half the band's width, as a share of the target.
        backlog_weight: The load that 1,000 waiting requests count as.
        smoothing: The weight of the past in the load.
        cooldown: The steps from one new GPU to the next.
        stabilization: The steps below the band before a GPU is given up.
        drift_limit: The lightweight mode begins above this drift.
        drift_patience: What is added to that limit per unit of load.
        boost_backlog: The throughput mode begins above this backlog.
        batch_backlog: Batches grow above this backlog, and shrink again when there is none.
        usual_batch: The batch level to return to, from 0 to 4.
        preempt_queue: Low-priority work is preempted when `queue_high` is above this.
    """

    target: float = param(1.01, "the load to keep: utilisation at normal speed, plus backlog", low=0)
    tolerance: float = probability(0.08, "half the band's width, as a share of the target")
    backlog_weight: float = param(1.0, "load that 1,000 waiting requests count as", low=0)
    smoothing: float = probability(0.0, "weight of the past in the load")
    cooldown: int = param(2, "steps from one new GPU to the next", low=1)
    stabilization: int = param(2, "steps below the band before a GPU is given up", low=1)
    drift_limit: float = param(0.01, "the lightweight mode begins above this drift", low=0)
    drift_patience: float = param(0.235, "added to that limit per unit of load", low=0)
    boost_backlog: float = param(1.6, "the throughput mode begins above this backlog, in thousands", low=0)
    batch_backlog: float = param(1.3, "batches grow above this backlog, and shrink again without any", low=0)
    usual_batch: int = param(2, "the batch size to return to, from 0 to 4", low=0, high=types.LAST_BATCH)
    preempt_queue: float = param(0.04, "low-priority work is preempted when `queue_high` is above this", low=0)

    def init(self, observation: Observation) -> _Notes:
        zero = jnp.int32(0)
        return _Notes(jnp.float32(self.target), jnp.int32(self.cooldown), zero, zero + types.FIRST_BATCH, zero, zero)

    def act(self, key: jax.Array, memory: _Notes, observation: Observation) -> tuple[_Notes, jax.Array]:
        high, medium, low = (observation[queue] for queue in (Entry.QUEUE_HIGH, Entry.QUEUE_MEDIUM, Entry.QUEUE_LOW))
        utilization, pool = observation[Entry.GPU_UTILIZATION], observation[Entry.COST_PRESSURE]
        drift = observation[Entry.DRIFT_SCORE]
        backlog = (high * LIMITS[HIGH] + medium * LIMITS[MEDIUM] + low * LIMITS[LOW]) / 1000
        mode = jnp.where(memory.mode_left > 0, memory.mode, types.NORMAL)
        now = utilization * take(types.MODE_SPEED, mode) + self.backlog_weight * backlog
        load = self.smoothing * memory.load + (1 - self.smoothing) * now
        quiet = jnp.where(load < self.target * (1 - self.tolerance), memory.quiet + 1, 0)
        may_grow, may_switch = (memory.since_growth >= self.cooldown) & (pool < 1), memory.mode_left <= 1
        action = _first(
            ((backlog > self.boost_backlog) & (may_switch | (mode != types.FAST)) & (drift < 0.9), types.THROUGHPUT),
            ((backlog > self.batch_backlog) & (memory.batch < types.LAST_BATCH), types.BATCH_UP),
            ((load > self.target * (1 + self.tolerance)) & may_grow, types.POOL_UP),
            (high > self.preempt_queue, types.PREEMPT),
            ((drift > self.drift_limit + self.drift_patience * load) & may_switch, types.LIGHTWEIGHT),
            (memory.batch < self.usual_batch, types.BATCH_UP),
            ((backlog < 0.001) & (memory.batch > self.usual_batch), types.BATCH_DOWN),
            (quiet >= self.stabilization, types.POOL_DOWN),
        )
        switches = (action == types.THROUGHPUT) | (action == types.LIGHTWEIGHT)
        notes = _Notes(
            load=load,
            since_growth=jnp.where(action == types.POOL_UP, 1, memory.since_growth + 1),
            quiet=jnp.where(action == types.POOL_DOWN, 0, quiet),
            batch=memory.batch + (action == types.BATCH_UP) - (action == types.BATCH_DOWN),
            mode=jnp.where(switches, action - types.THROUGHPUT + types.FAST, mode),
            mode_left=jnp.where(switches, types.MODE_STEPS, count_down(memory.mode_left)),
        )
        return notes, action
