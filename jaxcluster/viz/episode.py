"""One episode of `evaluate`, with a record of each step."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.errors import UsageError
from jaxcluster.core.evaluation import episode_key
from jaxcluster.core.keys import fold_in
from jaxcluster.core.policy import Policy
from jaxcluster.core.trajectory import Player, advance, begin
from jaxcluster.core.trees import box, select, total_bytes, unbox

MOST_STEPS, MOST_BYTES = 500_000, 256 * 10**6
_CHUNK = 64


class Step(NamedTuple):
    """All that there is to see of one step.

    Attributes:
        key: The random key that `step` was given.
        before: The state before it.
        action: What the policy chose.
        after: The state after it.
        timestep: What `step` reported.
        params: The parameters.
    """

    key: jax.Array
    before: Any
    action: Any
    after: Any
    timestep: TimeStep
    params: Any


Watch = Callable[[Step], dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Episode:
    """What a `Picture` draws.

    Attributes:
        frames: The arrays that `watch` gave, each with the steps along a new first axis.
        returns: The return so far after each step, as float32[steps].
        last: The last state.
        metrics: The environment's metrics of it.
    """

    frames: dict[str, np.ndarray]
    returns: np.ndarray
    last: Any
    metrics: dict[str, float]

    def columns(self) -> dict[str, float]:
        """Its row in the table of `evaluate`."""
        return {"return": self.returns[-1].item(), "length": len(self.returns), **self.metrics}


@dataclasses.dataclass(frozen=True)
class Match:
    """Episode `number` of `seed`, for any policy to play."""

    env: Environment
    params: Any
    seed: int
    number: int

    def play(self, policy: Policy, watch: Watch) -> Episode:
        fixed = jax.device_put((box(policy), self.params, np.uint32(self.seed), np.int32(self.number)))
        player, chunks, size = _begin(self.env, *fixed), [], 0
        for first in range(0, self.env.max_steps, _CHUNK):
            if first >= MOST_STEPS or size > MOST_BYTES:
                raise UsageError(
                    f"the episode is not over after {first:,} steps, and a picture holds at most {MOST_STEPS:,} steps "
                    f"or {MOST_BYTES // 10**6} MB of them; choose smaller sizes"
                )
            player, metrics, chunk = _advance(self.env, watch, *fixed, np.int32(first), player)
            chunks.append(jax.device_get(chunk))
            size += total_bytes(chunk)
            if not chunks[-1][0].all():
                break
        live, rewards, frames = jax.tree.map(lambda *parts: np.concatenate(parts), *chunks)
        rewards, frames = jax.tree.map(lambda steps: steps[: live.sum()], (rewards, frames))
        figures = {name: value.item() for name, value in metrics.items()}
        return Episode(frames, np.cumsum(rewards), jax.device_get(player.state), figures)


@functools.partial(jax.jit, static_argnums=0)
def _begin(env: Environment, policy: Any, params: Any, seed: jax.Array, number: jax.Array) -> Player:
    return begin(env, unbox(policy), episode_key(seed, number), env.evaluation_params(params, number))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _advance(
    env: Environment, watch: Watch, policy: Any, params: Any, seed: Any, number: Any, first: Any, player: Player
) -> Any:
    key = episode_key(seed, number)

    def step(player: Player, index: jax.Array) -> tuple[Player, Any]:
        live = ~player.timestep.done & (index < env.max_steps)
        after, action = advance(env, unbox(policy), key, index, player, params)
        frame = watch(Step(fold_in(key, 2 * index + 2), player.state, action, after.state, after.timestep, params))
        return select(live, after, player), (live, after.timestep.reward, frame)

    player, chunk = jax.lax.scan(step, player, first + jnp.arange(_CHUNK, dtype=jnp.int32))
    return player, env.metrics(player.state), chunk
