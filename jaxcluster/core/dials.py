"""From positions on an environment's dials to its parameters, and back."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32

from jaxcluster.core.curriculum import Dial, Level
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, unknown
from jaxcluster.core.settings import declarations

CALM, OWN, HARSH = 0.0, 1.0, 2.0
MARKS = (0.0, 0.5, 1.0, 1.5, 2.0)  # the positions by which a log counts episodes
SHARES = "episodes_at/"  # begins each `share_column`


def share_column(dial: str, mark: float) -> str:
    """The log's name for the share of the episodes that lie nearest to one of the `MARKS`."""
    return f"{SHARES}{dial}/{mark:g}"


def require_dials(env: Environment, params: Any, purpose: str) -> None:
    """Refuses an environment whose dials cannot move `params`. `purpose` is what needs them."""
    name = env.id or "this environment"
    if not env.dials:
        raise UsageError(f"{name} has no dials, which {purpose} needs")
    if isinstance(env.dials, Dial) or not all(isinstance(dial, Dial) for dial in env.dials):
        raise UsageError(f"the dials of {name} must be a tuple of jaxcluster.Dial; a single one needs a comma after it")
    if missing := [preset for preset in ("calm", "harsh") if preset not in env.presets]:
        raise UsageError(
            f"dials run from the preset calm to the preset harsh, and {name} lacks {' and '.join(missing)}"
        )
    moved = [parameter for dial in env.dials for parameter in dial.moves]
    for kind, names in (("dial", [dial.name for dial in env.dials]), ("parameter", moved)):
        if twice := [one for one in names if names.count(one) > 1]:
            raise UsageError(f"the dials of {name} name the {kind} {twice[0]} twice")
    for parameter in moved:
        for source in (params, env.presets["calm"], env.presets["harsh"]):
            _require_traced(parameter, source, f"a dial of {name}")
            if np.ndim(getattr(source, parameter)):
                raise UsageError(f"a dial moves single numbers, and {parameter} of {name} is an array")


def _require_traced(name: str, params: Any, setter: str) -> None:
    if not hasattr(params, name):
        raise unknown(f"parameter, set by {setter},", name, declarations(params))
    if hasattr(params, "__post_init__") and (declared := declarations(params).get(name)) and declared.static:
        raise UsageError(f"{setter} cannot set {name}, which is static; declare it with jaxcluster.param")


def _line(env: Environment, params: Any, name: str) -> list[Array]:
    """A parameter at calm, in the run and at harsh."""
    sources = env.presets["calm"], params, env.presets["harsh"]
    return [jnp.asarray(getattr(source, name), jnp.float32) for source in sources]


def _at_position(env: Environment, params: Any, dial: Dial, position: Any) -> dict[str, Array]:
    changes = {}
    for name in dial.moves:
        calm, own, harsh = _line(env, params, name)
        end = jnp.where(position < OWN, calm, harsh)
        # A run's own value may lie beyond a preset. That half of the dial then stays at it.
        end = jnp.where((end - own) * (harsh - calm) * (position - OWN) < 0, own, end)
        value, dtype = own + (end - own) * jnp.abs(position - OWN), jnp.result_type(getattr(params, name))
        changes[name] = value if jnp.issubdtype(dtype, jnp.floating) else jnp.round(value).astype(dtype)
    return changes


def at_positions(env: Environment, params: Any, positions: Float32[Array, " dials"]) -> dict[str, Array]:
    """The parameters that the dials move, each on a line from calm (0) through `params` (1) to harsh (2)."""
    pairs = zip(env.dials, positions, strict=True)
    return {name: value for pair in pairs for name, value in _at_position(env, params, *pair).items()}


def values_at(env: Environment, params: Any, dial: Dial, position: float) -> dict[str, Any]:
    """One dial's parameters, as Python numbers that rounding has not carried past the ends of their line."""
    require_dials(env, params, "a grid over dials")
    values = {}
    for name, value in _at_position(env, params, dial, np.float32(position)).items():
        line = np.array(_line(env, params, name))
        values[name] = np.clip(np.asarray(value), line.min(), line.max()).astype(value.dtype).item()
    return values


def changes_of(env: Environment, params: Any, level: Level) -> dict[str, Array]:
    """All that a level changes in `params`. Positions beyond the ends of a dial count as those ends."""
    for name in level.params:
        _require_traced(name, params, "the curriculum")
    if level.dials is None:
        return dict(level.params)
    require_dials(env, params, "a level with dials")
    if jnp.shape(level.dials) != (len(env.dials),):
        names = ", ".join(dial.name for dial in env.dials)
        raise UsageError(f"a level needs one position for each dial ({names}), not the shape {jnp.shape(level.dials)}")
    return at_positions(env, params, jnp.clip(level.dials, CALM, HARSH)) | level.params


def position_of(env: Environment, params: Any, dial: Dial, changes: Mapping[str, Array]) -> Float32[Array, "..."]:
    """Where a dial stands under `changes`, by the parameter that has gone furthest from the run's own."""
    furthest = jnp.float32(0)
    for name in dial.moves:
        if name in changes:
            calm, own, harsh = _line(env, params, name)
            moved = changes[name] - own
            down, up = (
                jnp.where(moved * (end - own) > 0, moved / jnp.where(end == own, 1, end - own), 0)
                for end in (calm, harsh)
            )
            offset = jnp.where(moved * (harsh - calm) > 0, up, -down)
            furthest = jnp.where(jnp.abs(offset) > jnp.abs(furthest), offset, furthest)
    return jnp.clip(OWN + furthest, CALM, HARSH)


def moved_by(env: Environment, changes: Mapping[str, Any]) -> list[Dial]:
    """The dials on which `changes` have a position."""
    has_ends = env.presets.keys() >= {"calm", "harsh"}
    return [dial for dial in env.dials if has_ends and not changes.keys().isdisjoint(dial.moves)]


def shares(env: Environment, params: Any, changes: Mapping[str, Array]) -> Float32[Array, "dials marks"]:
    """For each dial that a batch of `changes` moves, the share of the batch that is nearest to each of the `MARKS`."""
    positions = [position_of(env, params, dial, changes) for dial in moved_by(env, changes)]
    if not positions:
        return jnp.zeros((0, len(MARKS)), jnp.float32)
    nearest = jnp.round(jnp.stack(positions) / MARKS[1]).astype(jnp.int32)
    return jax.nn.one_hot(nearest, len(MARKS), dtype=jnp.float32).mean(1)
