"""Scoring a policy on many episodes."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.devices import first_devices, shardings
from jaxcluster.core.environment import Environment
from jaxcluster.core.machine import tile_size
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import Declaration, declarations
from jaxcluster.core.trajectory import advance, begin
from jaxcluster.core.trees import box, select, unbox

EPISODES = Declaration(1024, "number of episodes", low=1, high=10**8, static=True)
SEED = Declaration(0, "random seed", low=0, high=2**32 - 1, static=True)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """NumPy arrays with one entry per episode."""

    returns: np.ndarray
    lengths: np.ndarray
    metrics: dict[str, np.ndarray]

    def columns(self) -> dict[str, np.ndarray]:
        """All of them by name, as the commands report them."""
        return {"return": self.returns, "length": self.lengths, **self.metrics}


def evaluate(
    env: Environment,
    policy: Policy,
    episodes: int = EPISODES.default,
    seed: int = 0,
    params: Any = None,
    *,
    devices: int | str = 1,
) -> Evaluation:
    """Plays whole episodes, a batch at a time, and scores them by the environment's own reward.

    Episode i depends on `seed` and i alone, so the results of two policies are paired. `devices` is how many
    of this machine's share the episodes, or "all".
    """
    episodes, seed = EPISODES.cast("episodes", episodes), SEED.cast("seed", seed)
    env = env.episodic(own_reward=True)
    chosen, arguments = (
        first_devices(jax.local_devices(), devices),
        (box(policy), env.default_params if params is None else params),
    )
    whole, split = shardings(chosen)
    play, place = (
        (functools.partial(_play, env), None)
        if len(chosen) == 1
        else (functools.partial(_play_split, env, split), whole)
    )
    play = functools.partial(play, *jax.device_put(arguments, place), np.uint32(seed))
    return Evaluation(*in_tiles(play, episodes, tile_of(env), len(chosen)))


def evaluate_points(
    env: Environment,
    policy: Policy,
    params: Any,
    points: Sequence[tuple[Mapping[str, Any], Mapping[str, Any]]],
    episodes: int,
    seed: int,
    expected: int | None = None,
) -> Iterator[Evaluation]:
    """`evaluate` at each point, which is some changes to `params` and some to the policy's constants.

    Points that fit in a tile together are vmapped. Calls that give the same `expected` number share a compile.
    """
    env, fixed = env.episodic(own_reward=True), jax.device_put((box(policy), params))
    width = min(tile_of(env) // _tile(episodes, tile_of(env)), expected or len(points))
    for first in range(0, len(points), width):
        some = list(points[first : first + width])
        changes = [
            {name: declarations(owner)[name].cast(name, [point[name] for point in side]) for name in side[0]}
            for owner, side in zip(
                (params, policy), zip(*some, *some[-1:] * (width - len(some)), strict=True), strict=True
            )
        ]
        play = functools.partial(_play_points, env, width, *fixed, changes, np.uint32(seed))
        results = in_tiles(play, episodes, tile_of(env))
        for place in range(len(some)):
            yield Evaluation(*jax.tree.map(operator.itemgetter((slice(None), place)), results))


def tile_of(env: Environment) -> int:
    return tile_size(env.unwrapped._cpu_tile)


def _tile(episodes: int, most: int) -> int:
    return min(most, 1 << (episodes - 1).bit_length())


def in_tiles(play: Callable[[np.ndarray], Any], episodes: int, most: int | None = None, devices: int = 1) -> Any:
    """Calls `play` on equally long ranges of episode numbers, and joins the results on the host."""
    tile = devices * _tile(-(-episodes // devices), most or tile_size())
    parts = [
        jax.tree.map(np.array, play(np.arange(first, first + tile, dtype=np.int32)))
        for first in range(0, episodes, tile)
    ]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:episodes], *parts)


def episode_key(seed: Any, index: jax.Array) -> jax.Array:
    """The key of evaluation episode `index`. Training derives its keys from another root."""
    return jax.random.fold_in(jax.random.key(seed), index)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _play_points(env: Environment, width: int, policy: Any, params: Any, changes: Any, seed: Any, indices: Any) -> Any:
    def play(to_params: Any, to_policy: Any) -> Any:
        changed = policy.replace(**to_policy) if to_policy else policy
        return _play(env, changed, params.replace(**to_params) if to_params else params, seed, indices)

    return jax.vmap(play, out_axes=1, axis_size=width)(*changes)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _play_split(env: Environment, split: jax.NamedSharding, *arguments: Any) -> Any:
    """Each device plays a tile to its end, with no exchange."""
    specs = (jax.P(), jax.P(), jax.P(), split.spec)
    play = functools.partial(_play, env)
    return jax.shard_map(play, mesh=split.mesh, in_specs=specs, out_specs=split.spec, check_vma=False)(*arguments)


@functools.partial(jax.jit, static_argnums=0)
def _play(env: Environment, policy: Any, params: Any, seed: jax.Array, indices: jax.Array) -> Any:
    policy = unbox(policy)
    keys = jax.vmap(lambda index: episode_key(seed, index))(indices)

    def unfinished(carry: Any) -> jax.Array:
        index, players, *_ = carry
        return (index < env.max_steps) & ~players.timestep.done.all()

    def step(carry: Any) -> Any:
        index, players, returns, lengths = carry
        live = ~players.timestep.done
        players = jax.vmap(lambda key, player: advance(env, policy, key, index, player, params)[0])(keys, players)
        return index + 1, players, select(live, returns + players.timestep.reward, returns), lengths + live

    players = jax.vmap(lambda key, index: begin(env, policy, key, env.evaluation_params(params, index)))(keys, indices)
    start = jnp.int32(0), players, jnp.zeros_like(players.timestep.reward), jnp.zeros(len(indices), jnp.int32)
    _, players, returns, lengths = jax.lax.while_loop(unfinished, step, start)
    return returns, lengths, jax.vmap(env.metrics)(players.state)
