"""The learner's side of a curriculum: checking what it gives, and keeping what it is told."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float32

from jaxcluster.core import trajectory
from jaxcluster.core.curriculum import Curriculum, Level
from jaxcluster.core.dials import changes_of
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.trees import is_key, named_leaves


def _as_arrays(plan: Curriculum, tree: Any) -> Any:
    """Python numbers become arrays of 32 bits, so that a loop's carry and a checkpoint keep their types."""

    def array(leaf: Any) -> jax.Array:
        if isinstance(leaf, bool | int | float) or getattr(leaf, "weak_type", False):
            return jnp.asarray(leaf, {"b": jnp.bool_, "i": jnp.int32}.get(jnp.result_type(leaf).kind, jnp.float32))
        if not hasattr(leaf, "dtype"):
            raise UsageError(f"{type(plan).__name__} must give numbers and arrays, not {leaf!r}")
        return jnp.asarray(leaf)

    return jax.tree.map(array, tree)


def first_state(plan: Curriculum, key: jax.Array, params: Any) -> Any:
    return _as_arrays(plan, plan.init(key, params))


def next_state(plan: Curriculum, key: jax.Array, state: Any, outcomes: Any, params: Any) -> Any:
    following = _as_arrays(plan, plan.update(key, state, outcomes, params))
    before, after = (
        ", ".join(f"{name} {leaf.dtype}{list(leaf.shape)}".strip() for name, leaf in named_leaves(tree).items())
        for tree in (state, following)
    )
    if before != after or type(state) is not type(following):
        raise UsageError(
            f"{type(plan).__name__}.update must return a state like that of init ({before or 'empty'}), "
            f"and returned another ({after or 'empty'})"
        )
    return following


def report(plan: Curriculum, state: Any) -> dict[str, jax.Array]:
    scalars = plan.report(state)
    if not isinstance(scalars, dict) or any(not isinstance(name, str) or jnp.ndim(scalars[name]) for name in scalars):
        raise UsageError(f"{type(plan).__name__}.report must return a dict of single numbers by name")
    return _as_arrays(plan, scalars)


def draw(
    plan: Curriculum, env: Environment, key: jax.Array, state: Any, params: Any
) -> tuple[dict[str, jax.Array], Level | None]:
    """A new episode's changes to `params`, and its level if that must be kept."""
    level = plan.draw(key, state, params)
    if not isinstance(level, Level) or not isinstance(level.params, dict):
        raise UsageError(
            f"{type(plan).__name__}.draw must return a Level, such as Level(dials=positions) or "
            f"Level(params={{name: value}}), not a {type(level).__name__}"
        )
    if level.dials is not None:
        level = level.replace(dials=jnp.asarray(level.dials, jnp.float32))
    if level.seed is not None:
        if jnp.ndim(level.seed) or is_key(level.seed) or not jnp.issubdtype(jnp.result_type(level.seed), jnp.integer):
            raise UsageError("a level's seed must be one whole number, such as jax.random.bits(key)")
        level = level.replace(seed=jnp.asarray(level.seed, jnp.uint32))
    level = _as_arrays(plan, level)
    return changes_of(env, params, level), level if plan.follows_episodes or level.seed is not None else None


def reset_key(level: Level | None, otherwise: jax.Array) -> jax.Array:
    """With a seed, the key that `rollout` would reset with."""
    return otherwise if level is None or level.seed is None else trajectory.reset_key(jax.random.key(level.seed))


def step_key(level: Level | None, index: jax.Array, otherwise: jax.Array) -> jax.Array:
    """With a seed, the key that `rollout` would take step `index` with."""
    return otherwise if level is None or level.seed is None else trajectory.step_key(jax.random.key(level.seed), index)


def running_sums(
    before: Float32[Array, " episodes"], values: Float32[Array, "steps episodes"], done: Bool[Array, "steps episodes"]
) -> tuple[Float32[Array, "steps episodes"], Float32[Array, " episodes"]]:
    """Each episode's sum of `values`, which are not negative, up to each step; and what the last ones carry on."""
    total = before + jnp.cumsum(values, 0)
    at_last_end = jax.lax.cummax(jnp.where(done, total, 0), 0)
    return total - jnp.concatenate([jnp.zeros_like(before)[None], at_last_end[:-1]]), total[-1] - at_last_end[-1]
