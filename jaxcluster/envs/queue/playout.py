"""Whole episodes under a rule, on a CPU: one after another, with no observation and no reward along the way."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import as_one_kernel
from jaxcluster.core.trajectory import action_key
from jaxcluster.envs.queue import dynamics, faults
from jaxcluster.envs.queue.baselines import Rule
from jaxcluster.envs.queue.types import QueueParams, State


def _episode(
    over: Callable[[State], jax.Array],
    rule: Rule,
    params: QueueParams,
    end: jax.Array,
    episode: tuple[jax.Array, State],
) -> State:
    """Outages have a loop of their own, since XLA would copy the long tables for them at every step."""
    key, state = episode

    def live(state: State) -> jax.Array:
        return (state.t < end) & ~over(state)

    def step(now: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
        state = now[0]
        pick = jax.lax.cond(state.decision, lambda: rule.pick(action_key(key, state.t), state), lambda: jnp.int32(-1))
        state, _, _, strikes = dynamics.until_outage(state, pick, jnp.bool_(True), len(state.started))
        return dynamics.with_decision(state, True), strikes

    def past_an_outage(state: State) -> State:
        state, strikes = jax.lax.while_loop(lambda now: live(now[0]) & ~now[1], step, (state, jnp.bool_(False)))
        return dynamics.with_decision(faults.happen(state, strikes, params)[0], True)

    return jax.lax.while_loop(live, past_an_outage, state)


def play(
    over: Callable[[State], jax.Array], rule: Rule, params: QueueParams, end: jax.Array, keys: jax.Array, states: State
) -> State:
    """A batch of episodes once they are `over`, or have made `end` steps."""

    def in_turn(rule: Rule, params: QueueParams, end: jax.Array, episodes: tuple[jax.Array, State]) -> State:
        return jax.lax.map(functools.partial(_episode, over, rule, params, end), episodes)

    return as_one_kernel(in_turn, rule, params, end, (keys, states))
