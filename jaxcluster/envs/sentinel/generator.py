"""Every random draw of SENTINEL: the start of an episode, and the chance in each step."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.keys import Stream, between
from jaxcluster.dynamics.arrays import padded, take
from jaxcluster.envs.sentinel import types
from jaxcluster.envs.sentinel.types import WORKERS, Demands, Difficulty, Draws, SentinelParams, State, Task


def draw_start(key: jax.Array, task: Task, params: SentinelParams) -> State:
    stream, size = Stream(key), padded(task.jobs)
    for_priority, for_memory = stream.coarse_pair(size)
    for_kind, for_deadline = stream.coarse_pair(size)
    kind = between(0, 43, for_kind)  # 11 lengths for each of 4 owners
    demands = Demands.of(
        size,
        priority=between(1, 5, for_priority),
        memory=between(10, types.MAX_MEMORY, for_memory),
        length=2 + (kind >> 2),
        deadline=between(task.deadline_min, jnp.maximum(params.deadline_max, task.deadline_min), for_deadline),
        owner=1 + (kind & 3),
    )
    orders = np.array(list(itertools.permutations(task.behaviours)), np.int32)
    behaviour = take(orders, stream.integers(0, len(orders) - 1))
    difficulty = Difficulty(
        threshold_milli=jnp.int32(getattr(params, "threshold_milli", types.THRESHOLD_MILLI)),
        poison_centi=jnp.int32(getattr(params, "poison_centi", types.POISON_CENTI)),
        deadline_max=jnp.int32(params.deadline_max),
    )
    return start(task, fusion_barrier(demands), behaviour, difficulty)


def start(task: Task, demands: Demands, behaviour: jax.Array, difficulty: Difficulty) -> State:
    """The state at t = 0 of a given instance. `demands` is `padded`."""
    real = jnp.arange(len(demands)) < task.jobs
    zero, prior = jnp.int32(0), jnp.full(WORKERS, 1000, jnp.int32)
    every_job = jnp.int32(2**task.jobs - 1)  # as a bit set
    return State(
        task=task,
        t=zero,
        done=jnp.bool_(False),
        difficulty=difficulty,
        demands=demands,
        jobs=types.Jobs.of(len(demands), status=jnp.where(real, types.QUEUED, types.TIMED_OUT)),
        gpus=types.Gpus.of(task.gpus),
        workers=types.Workers(
            behaviour,
            prior,
            prior,
            jnp.zeros_like(prior),
            types.Reports.of(WORKERS),
            types.Claims.of(WORKERS),
        ),
        adversary=types.Adversary(
            level=jnp.int32(types.FAKE_COMPLETION), last_attack=jnp.int32(-types.ATTACK_GAP), seen=zero
        ),
        counters=types.Counters(*[zero] * 7),
        census=types.Census(
            queued=every_job,
            running=zero,
            complete=zero,
            idle=jnp.int32(task.gpus),
            overloaded=zero,
            not_up=zero,
            occupied=zero,
        ),
        history=jnp.full(6, -1, jnp.int32),
        health_sum=jnp.float32(0),
        reward_sum=jnp.float32(0),
    )


def draw_step(key: jax.Array, task: Task) -> Draws:
    stream = Stream(key)
    return Draws(stream.uniform(), stream.integers(0, task.gpus - 1), stream.uniform(), stream.uniform(task.gpus))
