"""A policy acting in an environment, step after step."""

from typing import Any

import jax
from flax import struct

from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.keys import fold_in
from jaxcluster.core.policy import Policy, require_suited
from jaxcluster.core.trees import select


class Player(struct.PyTreeNode):
    """An episode in progress, with the policy's memory of it."""

    state: Any
    timestep: TimeStep
    memory: Any


class Trajectory(struct.PyTreeNode):
    """Entry i of each field belongs to step i: what the policy saw, what it did, and what came of it."""

    observation: Any
    action: Any
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    info: dict[str, Any]


def _view(env: Environment, policy: Policy, state: Any, timestep: TimeStep) -> Any:
    return env.unwrap_state(state) if policy.privileged else timestep.observation


def begin(env: Environment, policy: Policy, key: jax.Array, params: Any) -> Player:
    require_suited(policy, env)
    state, timestep = env.reset(fold_in(key, 0), params)
    return Player(state, timestep, policy.init(_view(env, policy, state, timestep)))


def advance(
    env: Environment, policy: Policy, key: jax.Array, index: jax.Array, player: Player, params: Any
) -> tuple[Player, Any]:
    """Step `index` of the play that `begin` started from the same key, and its action.

    The environment's draws depend on the key and the index alone, so two policies meet the same luck.
    """
    player, action = play_step(env, policy, key, index, player, params)
    fresh = policy.init(_view(env, policy, player.state, player.timestep))
    return player.replace(memory=select(player.timestep.done, fresh, player.memory)), action


def play_step(
    env: Environment, policy: Policy, key: jax.Array, index: jax.Array, player: Player, params: Any
) -> tuple[Player, Any]:
    """`advance`, but the policy keeps its memory when the episode ends."""
    view = _view(env, policy, player.state, player.timestep)
    memory, action = policy.act(fold_in(key, 2 * index + 1), player.memory, view)
    state, timestep = env.step(fold_in(key, 2 * index + 2), player.state, action, params)
    return Player(state, timestep, memory), action


def rollout(
    env: Environment, policy: Policy, key: jax.Array, params: Any = None, steps: int | None = None
) -> Trajectory:
    """Plays `steps` steps (by default `env.max_steps`) from a reset. It is pure: add `jit` and `vmap`.

    Past the end of an episode rewards are 0, or, under `AutoReset`, the next episode follows.
    """
    params = env.default_params if params is None else params

    def step(player: Player, index: jax.Array) -> tuple[Player, Trajectory]:
        after, action = advance(env, policy, key, index, player, params)
        result = after.timestep
        seen = player.timestep.observation
        return after, Trajectory(seen, action, result.reward, result.terminated, result.truncated, result.info)

    indices = jax.numpy.arange(env.max_steps if steps is None else steps, dtype=jax.numpy.int32)
    return jax.lax.scan(step, begin(env, policy, key, params), indices)[1]
