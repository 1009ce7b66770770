"""Scoring a policy on many episodes."""

import contextlib
import contextvars
import dataclasses
import functools
import operator
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float32, Int32, Shaped

from jaxcluster.core.devices import first_devices, shardings
from jaxcluster.core.environment import Environment, require_environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.machine import compiled_bytes, require_memory, tile_size
from jaxcluster.core.policy import Policy, require_suited
from jaxcluster.core.settings import Declaration, declarations
from jaxcluster.core.trajectory import Player, advance, begin
from jaxcluster.core.trees import box, select, total_bytes, unbox

EPISODES = Declaration(1024, "number of episodes", low=1, high=10**8, static=True)
SEED = Declaration(0, "random seed", low=0, high=2**32 - 1, static=True)

_LONG = 2**14  # steps, beyond which an episode is played in stretches
_STRETCH_SECONDS = 0.5
# By program. Reading XLA's plan can take longer than playing the episodes.
_PLANNED_BYTES: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`, as NumPy arrays with one entry for each episode.

    Attributes:
        returns: The sum of the environment's own rewards.
        lengths: The number of steps.
        metrics: Each of the environment's metrics, by name.
    """

    returns: Float32[np.ndarray, " episodes"]
    lengths: Int32[np.ndarray, " episodes"]
    metrics: dict[str, Shaped[np.ndarray, " episodes"]]

    def columns(self) -> dict[str, np.ndarray]:
        """All of them by name, as the commands report them."""
        return {"return": self.returns, "length": self.lengths, **self.metrics}


@dataclasses.dataclass
class Progress:
    """How far an evaluation has come, for another thread to read."""

    compiling: bool = True
    done: int = 0
    episodes: int = 0
    step: int = 0  # of the tile in progress; it stays 0 unless that is played in stretches
    max_steps: int = 0

    @contextlib.contextmanager
    def followed(self) -> Iterator[None]:
        """Meanwhile it follows the evaluations of this thread."""
        token = _FOLLOWED.set(self)
        try:
            yield
        finally:
            _FOLLOWED.reset(token)


_FOLLOWED: contextvars.ContextVar[Progress] = contextvars.ContextVar("progress")


def _progress() -> Progress:
    return _FOLLOWED.get(Progress())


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

    Episode i depends on `seed` and i alone, so the results of two policies are paired. No training run meets it.

    Args:
        env: The environment. Any `AutoReset` or `CustomReward` around it is left out.
        policy: What chooses the actions.
        episodes: How many to play, up to 100 million.
        seed: Chooses the episodes.
        params: The parameters; by default `env.default_params`.
        devices: How many of this machine's devices share the episodes, or "all".

    Returns:
        The return, the length and the metrics of each episode.

    Raises:
        ValueError: A batch of these episodes does not fit in memory.
    """
    episodes, seed = EPISODES.cast("episodes", episodes), SEED.cast("seed", seed)
    require_environment(env)
    require_suited(policy, env)
    if isinstance(params, str):
        raise UsageError(f"params must be parameters, such as env.presets[{params!r}], and not a name")
    env = env.episodic(own_reward=True)
    chosen, arguments = (
        first_devices(jax.local_devices(), devices),
        (box(policy), env.default_params if params is None else params),
    )
    whole, split = shardings(chosen)
    fixed: Any = *jax.device_put(arguments, whole if len(chosen) > 1 else None), np.uint32(seed)
    play: Callable[[np.ndarray], Any]
    if len(chosen) > 1:
        play = _Checked(_play_split, env, split, *fixed, sharing=len(chosen) if chosen[0].platform == "cpu" else 1)
    elif env.max_steps > _LONG:
        play = functools.partial(_play_in_stretches, env, *fixed)
    else:
        play = _Checked(_play, env, *fixed)
    return Evaluation(*in_tiles(play, episodes, tile_of(env), len(chosen)))


def evaluate_points(
    env: Environment,
    policy: Policy,
    params: Any,
    points: Sequence[tuple[Mapping[str, Any], Mapping[str, Any]]],
    episodes: int,
    seed: int,
    expected: int | None = None,
    *,
    tile: int | None = None,
    held_out: bool = True,
) -> Iterator[Evaluation]:
    """`evaluate` at each point, which is some changes to `params` and some to the policy's constants.

    Points that fit in a tile together are vmapped. Calls that give the same `expected` number share a compile.
    `tile` is the most episodes of one point that are played at once. Without `held_out`, they draw on training's data.
    """
    env, fixed = env.episodic(own_reward=True), jax.device_put((box(policy), params))
    tile = tile or tile_of(env)
    width = min(tile_of(env) // _tile(episodes, tile), expected or len(points))
    for first in range(0, len(points), width):
        some = list(points[first : first + width])
        changes = [
            {name: declarations(owner)[name].cast(name, [point[name] for point in side]) for name in side[0]}
            for owner, side in zip(
                (params, policy), zip(*some, *some[-1:] * (width - len(some)), strict=True), strict=True
            )
        ]
        play = _Checked(_play_points, env, width, *fixed, changes, np.bool_(held_out), np.uint32(seed))
        results = in_tiles(play, episodes, tile)
        for place in range(len(some)):
            yield Evaluation(*jax.tree.map(operator.itemgetter((slice(None), place)), results))


def tile_of(env: Environment) -> int:
    return tile_size(env.unwrapped._cpu_tile)


def _tile(episodes: int, most: int) -> int:
    return min(most, 1 << (episodes - 1).bit_length())


def in_tiles(play: Callable[[np.ndarray], Any], episodes: int, most: int | None = None, devices: int = 1) -> Any:
    """Calls `play` on equally long ranges of episode numbers, and joins the results on the host."""
    tile = devices * _tile(-(-episodes // devices), most or tile_size())
    parts, progress = [], _progress()
    for first in range(0, episodes, tile):
        progress.done, progress.episodes, progress.step = first, episodes, 0
        parts.append(jax.tree.map(np.array, play(np.arange(first, first + tile, dtype=np.int32))))
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:episodes], *parts)


def episode_key(seed: Any, index: jax.Array) -> jax.Array:
    """The key of evaluation episode `index`. Training derives its keys from another root."""
    return jax.random.fold_in(jax.random.key(seed), index)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _play_points(
    env: Environment, width: int, policy: Any, params: Any, changes: Any, held_out: Any, seed: Any, indices: Any
) -> Any:
    def play(to_params: Any, to_policy: Any) -> Any:
        changed = policy.replace(**to_policy) if to_policy else policy
        return _play(env, changed, params.replace(**to_params) if to_params else params, seed, indices, held_out)

    return jax.vmap(play, out_axes=1, axis_size=width)(*changes)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _play_split(env: Environment, split: jax.NamedSharding, *arguments: Any) -> Any:
    """Each device plays a tile to its end, with no exchange."""
    specs = (jax.P(), jax.P(), jax.P(), split.spec)
    play = functools.partial(_play, env)
    return jax.shard_map(play, mesh=split.mesh, in_specs=specs, out_specs=split.spec, check_vma=False)(*arguments)


@functools.partial(jax.jit, static_argnums=0)
def _play(env: Environment, policy: Any, params: Any, seed: jax.Array, indices: jax.Array, held_out: Any = None) -> Any:
    tile = env, policy, params, seed, indices
    return _scores(env, _play_until(*tile, _start(*tile, held_out), env.max_steps))


class _Tile(NamedTuple):
    """Episodes in progress."""

    step: jax.Array
    players: Player
    returns: jax.Array
    lengths: jax.Array


def _keys(seed: jax.Array, indices: jax.Array) -> jax.Array:
    return jax.vmap(lambda index: episode_key(seed, index))(indices)


def _start(
    env: Environment, policy: Any, params: Any, seed: jax.Array, indices: jax.Array, held_out: Any = None
) -> _Tile:
    def start(key: jax.Array, index: jax.Array) -> Player:
        own = env.evaluation_params(params, index)
        return begin(env, unbox(policy), key, own if held_out is None else select(held_out, own, params))

    players = jax.vmap(start)(_keys(seed, indices), indices)
    _require_memory(total_bytes(players))  # a lower bound, before any compiling
    return _Tile(jnp.int32(0), players, jnp.zeros_like(players.timestep.reward), jnp.zeros(len(indices), jnp.int32))


def _play_until(
    env: Environment, policy: Any, params: Any, seed: jax.Array, indices: jax.Array, tile: _Tile, end: Any
) -> _Tile:
    policy, keys = unbox(policy), _keys(seed, indices)
    if playout := env._playout(policy):
        states, last, lengths = playout(policy, params, end, keys, tile.players.state)
        flags = tile.players.timestep.replace(terminated=last.terminated, truncated=last.truncated)
        return _Tile(lengths.max(), tile.players.replace(state=states, timestep=flags), last.reward, lengths)

    def unfinished(tile: _Tile) -> jax.Array:
        return (tile.step < end) & ~tile.players.timestep.done.all()

    def step(tile: _Tile) -> _Tile:
        index, players, returns, lengths = tile
        live = ~players.timestep.done
        players = jax.vmap(lambda key, player: advance(env, policy, key, index, player, params)[0])(keys, players)
        return _Tile(index + 1, players, select(live, returns + players.timestep.reward, returns), lengths + live)

    return jax.lax.while_loop(unfinished, step, tile)


def _scores(env: Environment, tile: _Tile) -> Any:
    return tile.returns, tile.lengths, jax.vmap(env.metrics)(tile.players.state)


_START, _SCORES = jax.jit(_start, static_argnums=0), jax.jit(_scores, static_argnums=0)
_STRETCH = jax.jit(_play_until, static_argnums=0, donate_argnums=5)


def _play_in_stretches(env: Environment, policy: Any, params: Any, seed: Any, indices: np.ndarray) -> Any:
    """`_play` for long episodes. It returns to the host every second or so, for Ctrl-C and for progress."""
    fixed, progress = (env, policy, params, seed, indices), _progress()
    _compile(_STRETCH, *fixed, _START.eval_shape(*fixed), np.int32(0))  # before anything is allocated
    tile, step, steps = _Checked(_START, *fixed)(), 0, 1
    while True:
        started, end = time.monotonic(), min(step + steps, env.max_steps)
        tile = _STRETCH(*fixed, tile, np.int32(end))
        step = int(tile.step)
        progress.step, progress.max_steps = step, env.max_steps
        if step < end or end == env.max_steps:
            return _SCORES(env, tile)
        steps = max(1, min(4 * steps, int(steps * _STRETCH_SECONDS / max(time.monotonic() - started, 1e-6))))


class _Checked:
    """A jitted function with its first arguments. Its first call goes through `_compile`."""

    def __init__(self, function: Any, *first: Any, sharing: int = 1) -> None:
        self._function, self._first, self._sharing, self._fits = function, first, sharing, False

    def __call__(self, *rest: Any) -> Any:
        if not self._fits:
            _compile(self._function, *self._first, *rest, sharing=self._sharing)
            self._fits = True
        return self._function(*self._first, *rest)


def _compile(function: Any, *arguments: Any, sharing: int = 1) -> None:
    """Refuses a program whose plan exceeds the memory, if `sharing` devices draw on that. JAX keeps it for the call."""
    progress = _progress()
    progress.compiling = True
    traced = function.trace(*arguments)
    if traced.jaxpr not in _PLANNED_BYTES:
        _PLANNED_BYTES[traced.jaxpr] = compiled_bytes(traced.lower().compile())
    _require_memory(sharing * _PLANNED_BYTES[traced.jaxpr])
    progress.compiling = False


def _require_memory(needed: int) -> None:
    require_memory(needed, "a batch of these episodes", "play fewer episodes, or choose smaller sizes")
