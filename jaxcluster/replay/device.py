"""The compiled part of a replay. Every leaf has the axes [policies, pools] in front."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxcluster.core.keys import fold_in
from jaxcluster.core.policy import Policy
from jaxcluster.core.trees import select, unbox
from jaxcluster.envs.queue import dynamics, faults, observe, scores
from jaxcluster.envs.queue.types import Jobs, Layout, Pick, State
from jaxcluster.replay.draws import CHOICES, FAULTS, key_of


def _view(policy: Policy, state: State) -> tuple[State, Any]:
    if policy.privileged:
        return state, state
    state = observe.fill_window(state)
    return state, observe.observe(state)


@functools.partial(jax.jit, static_argnums=(0, 1))
def begin(layout: Layout, nodes: int, policies: Any, seed: jax.Array, *pools: Any) -> tuple[State, Any]:
    """Each pool's first state, and each policy's memory of them. With no `nodes` there are no faults."""

    def one(jobs: Jobs, count: Any, total: Any, origin: Any, params: Any, number: Any) -> Any:
        outages, down = None, jnp.int32(0)
        if nodes:
            outages, down = faults.begin(
                key_of(seed, number, FAULTS), total, nodes, layout.node_size, jnp.int32(0), params
            )
        state = dynamics.begin(jobs, count, total, outages, down, origin, params, layout)
        return state, [policy.init(_view(policy, state)[1]) for policy in map(unbox, policies)]

    return jax.vmap(one)(*pools)


def _rows(state: State) -> int:
    """A step looks one job ahead, so a table's last row is left for the next table."""
    return state.started.shape[-1] - 1


def _live(state: State) -> jax.Array:
    has_room = (state.arrived < _rows(state)) & (state.busy < state.layout.runners)
    return has_room & ~state.terminated & ~state.out_of_time


@jax.jit
def run(
    policies: Any, memories: Any, states: State, most: jax.Array, seed: jax.Array, params: Any, numbers: jax.Array
) -> Any:
    """Steps until every simulation has ended, or needs a new table of jobs or more room for running ones.

    It pauses after `most` steps, and its last result says whether it can go on as it is.
    """

    def decide(policy: Policy, memory: Any, state: State, number: jax.Array) -> tuple[Any, jax.Array]:
        state, view = _view(policy, state)
        after, action = policy.act(fold_in(key_of(seed, number, CHOICES), state.t), memory, view)
        pick = action.row if isinstance(action, Pick) else None
        if pick is None:
            pick = observe.decode(observe.fill_window(state) if policy.privileged else state, jnp.int32(action))[0]
        return select(_live(state), after, memory), jnp.int32(pick)

    def advance(state: State, pick: jax.Array, params: Any) -> State:
        after = dynamics.transition(state, pick, _live(state), params, _rows(state))[0]
        return after.replace(t=state.t + (_live(state) & state.decision))  # which does not depend on the tables

    def step(carry: tuple[Any, State, jax.Array]) -> tuple[Any, State, jax.Array]:
        memories, states, left = carry
        decided = [
            jax.vmap(functools.partial(decide, unbox(policy)))(
                memory, jax.tree.map(lambda x, i=i: x[i], states), numbers
            )
            for i, (policy, memory) in enumerate(zip(policies, memories, strict=True))
        ]
        picks = jnp.stack([pick for _, pick in decided])
        states = jax.vmap(jax.vmap(advance), (0, 0, None))(states, picks, params)
        return [memory for memory, _ in decided], states, left - 1

    def goes_on(carry: tuple[Any, State, jax.Array]) -> jax.Array:
        return _live(carry[1]).any() & (carry[2] > 0)

    memories, states, _ = jax.lax.while_loop(goes_on, step, (memories, states, most))
    return memories, states, jax.vmap(jax.vmap(scores.by_job))(states), _live(states).any()
