"""Policies that rank every waiting job. Each passes over a job that needs more GPUs than are working."""

import abc
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.keys import fold_in
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import Params, option, param
from jaxcluster.dynamics.arrays import one_hot, take
from jaxcluster.dynamics.outages import NEVER
from jaxcluster.envs.queue import dynamics, runs, waitlist
from jaxcluster.envs.queue.types import LONGEST, PARTS, Pick, Queued, State

_MAGNITUDE = np.int32(0x7FFFFFFF)
_Usage = tuple[jax.Array, jax.Array, jax.Array]  # each user's decayed usage and present GPUs, and the time of both


def _oldest(state: State) -> jax.Array:
    return waitlist.oldest(state, lambda jobs: jobs.size <= state.up)


def _ordered_integers(floats: jax.Array) -> jax.Array:
    """int32 in the same order as the float32, whose bits are a sign and a magnitude."""
    bits = jax.lax.bitcast_convert_type(floats, jnp.int32)
    return jnp.where(bits < 0, -(bits & _MAGNITUDE), bits)


def _lowest(key: Callable[[Queued], jax.Array], state: State) -> jax.Array:
    """The oldest job among those with the lowest key, or -1."""

    def as_integers(jobs: Queued) -> jax.Array:
        keys = key(jobs)
        return jnp.where(jobs.size <= state.up, _ordered_integers(keys) if keys.dtype == jnp.float32 else keys, NEVER)

    return waitlist.lowest(state, as_integers)


class Baseline(Params, Policy[State, Pick]):
    privileged = True

    @property
    def advantage(self) -> str:
        return "sees the whole queue"


class Rule(Baseline):
    """A baseline with no memory."""

    def act(self, key: jax.Array, memory: Any, state: State) -> tuple[Any, Pick]:
        return memory, Pick(self.pick(key, state))

    @abc.abstractmethod
    def pick(self, key: jax.Array, state: State) -> jax.Array: ...


class Estimating(Rule):
    oracle: bool = option(False, "the estimates are the true run times", low=0, high=1)

    @property
    def advantage(self) -> str:
        return "oracle: reads true run times" if self.oracle else super().advantage


class Random(Rule):
    """Any waiting job, drawn afresh at each decision."""

    def pick(self, key: jax.Array, state: State) -> jax.Array:
        def luck(jobs: Queued) -> jax.Array:
            numbers = take(state.jobs.number, jobs.row)
            words = jax.vmap(lambda number: jax.random.key_data(fold_in(key, number))[0])(numbers)
            return (words >> 2).astype(jnp.int32)

        return _lowest(luck, state)


class Fcfs(Rule):
    """The oldest job."""

    def pick(self, key: jax.Array, state: State) -> jax.Array:
        return _oldest(state)


class Easy(Estimating):
    """The oldest job; if it does not fit, the oldest that does and by the estimates will not delay it.

    Attributes:
        oracle: Whether the estimates are the true run times. It only changes how tables label the policy.
    """

    def pick(self, key: jax.Array, state: State) -> jax.Array:
        head = _oldest(state)
        ready_in, spare = runs.forecast(state, take(state.jobs.size, head))

        def may_start(jobs: Queued) -> jax.Array:
            return (jobs.size <= state.free) & ((jobs.estimate <= ready_in) | (jobs.size <= spare) | (jobs.row == head))

        return waitlist.oldest(state, may_start)


class Sjf(Estimating):
    """The job with the shortest estimate.

    Attributes:
        oracle: Whether the estimates are the true run times. It only changes how tables label the policy.
    """

    def pick(self, key: jax.Array, state: State) -> jax.Array:
        return _lowest(lambda jobs: jobs.estimate, state)


class Reserve(Estimating):
    """The shortest job that fits. A long one must leave some GPUs free for short ones, unless nothing runs.

    Attributes:
        kept_share: The share of the cluster that a long job must leave free.
        short_seconds: The longest estimate of a job that may use those GPUs.
        oracle: Whether the estimates are the true run times. It only changes how tables label the policy.
    """

    kept_share: float = param(0.0625, "share of the cluster that a long job must leave free", low=0, high=1)
    short_seconds: float = param(7200.0, "longest estimate of a job that may use those GPUs", low=1, high=LONGEST)

    def pick(self, key: jax.Array, state: State) -> jax.Array:
        kept = (state.total.astype(jnp.float32) * self.kept_share).astype(jnp.int32)
        for_long = state.free - jnp.where(state.busy > 0, kept, 0)

        def length(jobs: Queued) -> jax.Array:
            room = jnp.where(jobs.estimate <= self.short_seconds, state.free, for_long)
            return jnp.where(jobs.size <= room, jobs.estimate, NEVER)

        return waitlist.lowest(state, length)


class F1(Estimating):
    """The job with the lowest log10(estimate) x size + `age_weight` x log10(submit time).

    Attributes:
        age_weight: The weight of the submit time's logarithm.
        oracle: Whether the estimates are the true run times. It only changes how tables label the policy.
    """

    age_weight: float = param(870.0, "weight of the submit time's logarithm", low=0, high=10**9)

    def pick(self, key: jax.Array, state: State) -> jax.Array:
        # Less the logarithm of the present, which all share. That keeps the digits that tell neighbours apart.
        present = jnp.maximum(state.origin + state.now, 1)

        def score(jobs: Queued) -> jax.Array:
            age = jnp.clip((state.now - jobs.submit).astype(jnp.float32), 0, present - 1)
            earliness = jnp.log1p(-jnp.minimum(age / present, 1 - 2.0**-24))
            area = jnp.log(jobs.estimate.astype(jnp.float32)) * (jobs.size.astype(jnp.float32) / PARTS)
            return area + self.age_weight * earliness

        return _lowest(score, state)


class FairShare(Baseline):
    """The oldest job of the user with the least decayed usage.

    Attributes:
        half_life: The seconds in which past usage loses half its weight.
    """

    half_life: float = param(7 * 86400.0, "seconds in which past usage loses half its weight", low=1, high=10**12)

    def init(self, state: State) -> _Usage:
        nothing = jnp.zeros(state.layout.users, jnp.float32)
        return nothing, nothing, state.now

    def act(self, key: jax.Array, memory: _Usage, state: State) -> tuple[_Usage, Pick]:
        usage, held, before = memory
        jobs, running, users = state.jobs, state.running, state.layout.users
        usage -= (held - usage) * jnp.expm1((before - state.now).astype(jnp.float32) * math.log(2) / self.half_life)
        pick = _lowest(lambda queued: take(usage, take(jobs.user, queued.row)), state)
        # What each user holds until the next call: jobs start at the beginning of a step and stop at its end.
        chosen, starts = dynamics.choice(state, pick)
        new = jnp.where(one_hot(take(jobs.user, chosen), users) & starts, take(jobs.size, chosen), 0)
        held = new.at[take(jobs.user, running.row)].add(running.size, mode="promise_in_bounds")
        return (usage, held.astype(jnp.float32), state.now), Pick(pick)


RULES = (Random, Fcfs, Easy, Sjf, Reserve, F1)


def by_name(commit: bool, oracle: bool) -> dict[str, Policy]:
    """Under `commit` the chosen job blocks all others, which leaves nothing to backfill."""
    backfill = {} if commit else {"easy": Easy(oracle=oracle)}
    ranked = {"fairshare": FairShare(), "sjf": Sjf(oracle=oracle), "f1": F1(oracle=oracle)}
    keeping = {} if commit else {"reserve": Reserve(oracle=oracle)}
    return {"random": Random(), "fcfs": Fcfs(), **backfill, **ranked, **keeping}
