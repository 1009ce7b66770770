"""A policy acting in an environment, step after step."""

from typing import Any

import jax
from flax import struct
from jaxtyping import Array, Bool, Float32

from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.keys import fold_in
from jaxcluster.core.policy import Policy, require_suited, restarted


class Player(struct.PyTreeNode):
    """An episode in progress, with the policy's memory of it."""

    state: Any
    timestep: TimeStep
    memory: Any


class Trajectory(struct.PyTreeNode):
    """The result of `rollout`. Every array has the steps along a new first axis.

    Attributes:
        observation: What the policy saw before each step.
        action: What it chose.
        reward: What the step earned.
        terminated: Whether it ended the episode by the rules.
        truncated: Whether it cut the episode short.
        info: The step's `info`.
    """

    observation: Any
    action: Any
    reward: Float32[Array, " steps"]
    terminated: Bool[Array, " steps"]
    truncated: Bool[Array, " steps"]
    info: dict[str, Any]


def view_of(env: Environment, policy: Policy, state: Any, observation: Any) -> Any:
    """What a policy is given to act on."""
    return env.unwrap_state(state) if policy.privileged else observation


def reset_key(key: jax.Array) -> jax.Array:
    """The key of `reset` in the episode of `key`."""
    return fold_in(key, 0)


def action_key(key: jax.Array, index: jax.Array) -> jax.Array:
    return fold_in(key, 2 * index + 1)


def step_key(key: jax.Array, index: jax.Array) -> jax.Array:
    return fold_in(key, 2 * index + 2)


def begin(env: Environment, policy: Policy, key: jax.Array, params: Any) -> Player:
    require_suited(policy, env)
    state, timestep = env.reset(reset_key(key), params)
    return Player(state, timestep, policy.init(view_of(env, policy, state, timestep.observation)))


def advance(
    env: Environment, policy: Policy, key: jax.Array, index: jax.Array, player: Player, params: Any
) -> tuple[Player, Any]:
    """Step `index` of the play that `begin` started from the same key, and its action.

    The environment's draws depend on the key and the index alone, so two policies meet the same luck.
    """
    player, action = play_step(env, policy, key, index, player, params)
    view = view_of(env, policy, player.state, player.timestep.observation)
    return player.replace(memory=restarted(policy, player.timestep.done, player.memory, view)), action


def play_step(
    env: Environment, policy: Policy, key: jax.Array, index: jax.Array, player: Player, params: Any
) -> tuple[Player, Any]:
    """`advance`, but the policy keeps its memory when the episode ends."""
    view = view_of(env, policy, player.state, player.timestep.observation)
    memory, action = policy.act(action_key(key, index), player.memory, view)
    state, timestep = env.step(step_key(key, index), player.state, action, params)
    return Player(state, timestep, memory), action


def rollout(
    env: Environment, policy: Policy, key: jax.Array, params: Any = None, steps: int | None = None
) -> Trajectory:
    """Plays one episode from a reset, and keeps every step. It is pure: add `jit` and `vmap`.

    Past the end of an episode rewards are 0, or, under `AutoReset`, the next episode follows.

    Args:
        env: The environment.
        policy: What chooses the actions.
        key: One random key. Two policies that are given the same key meet the same luck.
        params: The parameters; by default `env.default_params`.
        steps: How many to play; by default `env.max_steps`.

    Returns:
        The observations, actions, rewards, flags and infos, each as [steps, ...].
    """
    params = env.default_params if params is None else params

    def step(player: Player, index: jax.Array) -> tuple[Player, Trajectory]:
        after, action = advance(env, policy, key, index, player, params)
        result = after.timestep
        seen = player.timestep.observation
        return after, Trajectory(seen, action, result.reward, result.terminated, result.truncated, result.info)

    indices = jax.numpy.arange(env.max_steps if steps is None else steps, dtype=jax.numpy.int32)
    return jax.lax.scan(step, begin(env, policy, key, params), indices)[1]
