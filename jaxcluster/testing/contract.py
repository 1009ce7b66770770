"""The environment contract, as a test."""

import math
from collections.abc import Iterator
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.policy import UniformPolicy
from jaxcluster.core.settings import declarations, plain_values
from jaxcluster.core.spaces import Box
from jaxcluster.core.trees import named_arrays, named_leaves, select

_PAST_THE_END = 2
_MORE_BATCHES = 16  # of episodes, in which a parameter may yet prove to matter


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def check_env(env: Environment, *, params: Any = None, episodes: int = 16, seed: int = 0) -> None:
    """Plays random episodes, and raises an `AssertionError` that names the first broken promise.

    It checks types (with x64 off and on), key reuse, spaces, finiteness, how episodes end, illegal
    actions, agreement between compiled and eager steps, auto-reset, and that every parameter matters.

    Args:
        env: The environment. It needs a baseline named "random", which it has unless it overrides `baselines`.
        params: The parameters to play with; by default `env.default_params`.
        episodes: How many to play.
        seed: Chooses them.
    """
    env = env.episodic()
    params = env.default_params if params is None else params
    _require("random" in env.baselines, "there is no baseline named 'random'")
    _check_types(env, params)
    keys = jax.random.split(jax.random.key(seed), episodes)
    traces = []

    @jax.jit
    def play(params: Any, keys: jax.Array) -> Any:
        traces.append(params)
        return jax.vmap(lambda key: _episode(env, key, params))(keys)

    played = jax.device_get(play(params, keys))
    _check_values(env, played)
    _check_ends(env, played)
    _check_eager(env, keys[0], params, jax.tree.map(lambda leaf: leaf[0], played))
    _check_restart(env, keys, params, played)

    def matters(name: str, values: list[Any], base: Any, keys: jax.Array) -> bool:
        before = play(base, keys)
        return any(_differ(play(base.replace(**{name: value}), keys), before) for value in values)

    harsh = env.presets.get("harsh", params)  # the cost of a rare trouble may show only there, and in more episodes
    more = jax.random.split(jax.random.key(seed + 1), (_MORE_BATCHES, episodes))
    trials = [(params, keys), *((harsh, batch) for batch in (keys, *more))]
    for name, values in _variations(params):
        _require(
            any(matters(name, values, *trial) for trial in trials),
            f"changing the parameter {name} changes nothing",
        )
    _require(
        len(traces) == 1,
        "changing a parameter causes a new trace; derive the parameters from jaxcluster.Params",
    )


def _types(tree: Any) -> dict[str, str]:
    return {
        name: f"{'weak ' if leaf.weak_type else ''}{leaf.dtype}{list(leaf.shape)}"
        for name, leaf in named_leaves(tree).items()
    }


def _require_same_types(first: Any, second: Any, when: tuple[str, str]) -> None:
    ours, theirs = _types(first), _types(second)
    for name in sorted(ours.keys() | theirs.keys()):
        _require(
            ours.get(name) == theirs.get(name),
            f"{name} is {ours.get(name, 'missing')} {when[0]} but {theirs.get(name, 'missing')} {when[1]}",
        )


def _check_types(env: Environment, params: Any) -> None:
    def first_step(key: jax.Array, params: Any) -> Any:
        keys = jax.random.split(key, 3)
        state, timestep = env.reset(keys[0], params)
        after, result = env.step(keys[1], state, env.action_space.sample(keys[2]), params)
        return {"state": state, "timestep": timestep}, {"state": after, "timestep": result}

    def shapes() -> Any:
        return jax.eval_shape(lambda *arguments: first_step(*arguments), jax.random.key(0), params)

    with jax.enable_x64(False):
        start, after = shapes()
    _require_same_types(start, after, ("after reset", "after step"))
    for name in ("reward", "terminated", "truncated", "elapsed", "decision"):
        leaf, kind = getattr(after["timestep"], name), "f" if name in ("reward", "elapsed") else "b"
        _require(
            leaf.shape == () and leaf.dtype.kind == kind,
            f"{name} must be one {'float' if kind == 'f' else 'bool'}",
        )
    with jax.enable_x64(True):
        _require_same_types((start, after), shapes(), ("with x64 off", "with x64 on"))
    try:
        with jax.debug_key_reuse(True):
            jax.jit(first_step).trace(jax.random.key(0), params)
    except jax.errors.KeyReuseError as error:
        raise AssertionError(f"a random key is used twice: {error}") from error


def _step_keys(key: jax.Array, index: Any) -> jax.Array:
    return jax.random.split(jax.random.fold_in(key, index), 4)


def _wild_action(env: Environment, key: jax.Array) -> Any:
    """Any action, legal or not, and where it is made of integers now and then just out of range."""
    space, (for_action, for_range) = env.action_space, jax.random.split(key)
    action = space.sample(for_action)
    if not isinstance(space, Box) or space.dtype.kind != "i":
        return action
    beyond = jax.random.randint(for_range, space.shape, 0, 6, jnp.int32)
    return jnp.where(beyond == 0, space.low - 1, jnp.where(beyond == 1, space.high + 1, action))


def _episode(env: Environment, key: jax.Array, params: Any) -> dict[str, Any]:
    """An episode and a little more, mostly under `random`. Entry 0 of the states and timesteps is the reset."""
    policy = env.baselines["random"]
    if policy.privileged:  # it may act outside the action space
        policy = UniformPolicy(env.action_space)

    def view(state: Any, timestep: TimeStep) -> Any:
        return env.unwrap_state(state) if policy.privileged else timestep.observation

    def step(carry: Any, index: jax.Array) -> Any:
        now, memory = carry
        keys = _step_keys(key, index)
        memory, proposed = policy.act(keys[0], memory, view(*now))
        action = select(jax.random.uniform(keys[1]) < 0.25, _wild_action(env, keys[2]), proposed)
        now = env.step(keys[3], now[0], action, params)
        return (now, memory), (now, proposed, action)

    start = env.reset(_step_keys(key, 0)[0], params)
    indices = jnp.arange(1, env.max_steps + _PAST_THE_END + 1, dtype=jnp.int32)
    (last, _), (steps, proposed, actions) = jax.lax.scan(step, (start, policy.init(view(*start))), indices)
    states, timesteps = jax.tree.map(
        lambda first, rest: jnp.concatenate([jnp.asarray(first)[None], rest]), start, steps
    )
    return {
        "state": states,
        "timestep": timesteps,
        "action": actions,
        "metrics": env.metrics(last[0]),
        "observed_in_space": jax.vmap(env.observation_space.contains)(timesteps.observation),
        "acted_in_space": jax.vmap(env.action_space.contains)(proposed),
    }


def _check_values(env: Environment, played: dict[str, Any]) -> None:
    for name, values in named_arrays(played).items():
        _require(np.isfinite(values).all(), f"{name} is not always finite")
    _require(played["observed_in_space"].all(), "an observation lies outside observation_space")
    _require(played["acted_in_space"].all(), "an action of the baseline 'random' lies outside action_space")
    for name, values in played["metrics"].items():
        _require(np.ndim(values) == 1, f"the metric {name} is not a scalar")


def _check_ends(env: Environment, played: dict[str, Any]) -> None:
    timesteps = played["timestep"]
    done = timesteps.terminated | timesteps.truncated
    _require(not done[:, 0].any(), "an episode is finished at reset")
    _require(done[:, : env.max_steps + 1].any(1).all(), f"an episode is longer than max_steps = {env.max_steps}")
    _require(env.truncates or not timesteps.truncated.any(), "an episode was truncated, but truncates is False")
    after_end = done[:, :-1]
    _require(done[:, 1:][after_end].all(), "a finished state is not absorbing: the end flags are cleared again")
    _require(not timesteps.reward[:, 1:][after_end].any(), "a finished state is not absorbing: its reward is not 0")
    for name, values in named_arrays({"observation": timesteps.observation, "state": played["state"]}).items():
        same = values[:, 1:][after_end] == values[:, :-1][after_end]
        _require(same.all(), f"a finished state is not absorbing: {name} changes")


def _require_close(ours: Any, theirs: Any, message: str) -> None:
    try:
        chex.assert_trees_all_close(named_arrays(ours), named_arrays(theirs), rtol=1e-4, atol=2e-4)
    except AssertionError as error:
        raise AssertionError(f"{message}: {error}") from error


def _check_eager(env: Environment, key: jax.Array, params: Any, played: dict[str, Any]) -> None:
    def recorded(index: int) -> Any:
        return jax.tree.map(lambda leaf: leaf[index], (played["state"], played["timestep"]))

    start = env.reset(_step_keys(key, 0)[0], params)
    _require_close(start, recorded(0), "reset gives another result without jit and vmap")
    action = jax.tree.map(lambda leaf: leaf[0], played["action"])
    after = env.step(_step_keys(key, 1)[3], start[0], action, params)
    _require_close(after, recorded(1), "step gives another result without jit and vmap")


def _check_restart(env: Environment, keys: jax.Array, params: Any, played: dict[str, Any]) -> None:
    if type(env).restart is Environment.restart:
        return

    def both(key: jax.Array, state: Any, timestep: TimeStep) -> Any:
        twin = jax.random.clone(key)
        return env.restart(key, state, timestep, params), Environment.restart(env, twin, state, timestep, params)

    moments = jax.tree.map(lambda leaf: leaf[:, np.array([1, -1])], (played["state"], played["timestep"]))
    quick, plain = jax.jit(jax.vmap(jax.vmap(both, in_axes=(None, 0, 0))))(keys, *moments)
    _require_close(quick, plain, "restart does not agree with reset")


def _variations(params: Any) -> Iterator[tuple[str, list[Any]]]:
    """For each traced number or flag, some other values that it may take."""
    for name, value in plain_values(params).items():
        declared = declarations(params)[name]
        if isinstance(value, bool) and not declared.static:
            yield name, [not value]
        elif isinstance(value, int | float) and not declared.static:
            tries = 2 * value + 1, type(value)(value / 2), declared.low, declared.high
            yield (
                name,
                [x for x in tries if x != value and math.isfinite(x) and declared.low <= x <= declared.high],
            )


def _differ(first: Any, second: Any) -> bool:
    ours, theirs = named_arrays(first), named_arrays(second)
    return any(not np.array_equal(ours[name], theirs[name]) for name in ours)
