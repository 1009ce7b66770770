"""Curricula over the dials that an environment declares."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxcluster.agents.config import TrainConfig
from jaxcluster.core.curriculum import Curriculum
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.keys import Stream
from jaxcluster.core.trees import select
from jaxcluster.dynamics.arrays import count, ratio

CALM, HARSH = 0.0, 2.0


class Fixed(Curriculum):
    """Every episode has the run's own parameters."""

    def draw(self, key: jax.Array, state: Any, params: Any) -> dict[str, jax.Array]:
        return {}


@dataclasses.dataclass(frozen=True)
class Uniform(Curriculum):
    """Every episode draws each dial uniformly, from calm to harsh."""

    env: Environment

    def draw(self, key: jax.Array, state: Any, params: Any) -> dict[str, jax.Array]:
        return at_levels(self.env, params, HARSH * Stream(key).uniform(len(self.env.dials)))


class DialState(struct.PyTreeNode):
    levels: jax.Array  # float32[dials]
    evidence: jax.Array  # float32[dials, 2], successes and trials since the last move
    episodes: jax.Array  # int32, finished since the last move


@dataclasses.dataclass(frozen=True)
class Adaptive(Curriculum):
    """Turns a dial up while the agent succeeds at its kind of trouble, and down while it fails.

    It moves once enough episodes have finished, and at most once an update: a large batch is better
    evidence about the present setting, and none about the next.
    """

    env: Environment
    config: TrainConfig

    def init(self) -> DialState:
        dials = len(self.env.dials)
        levels = jnp.full(dials, self.config.curriculum_start, jnp.float32)
        return DialState(levels, jnp.zeros((dials, 2), jnp.float32), jnp.int32(0))

    def measure(self, last_state: Any) -> jax.Array:
        return jnp.array([dial.signal(last_state) for dial in self.env.dials], jnp.float32)

    def update(self, state: DialState, measures: jax.Array, finished: jax.Array) -> DialState:
        evidence = state.evidence + jnp.where(finished[:, None, None], measures, 0).sum(0)
        state = state.replace(evidence=evidence, episodes=state.episodes + count(finished))
        success = ratio(evidence[:, 0], evidence[:, 1]) - self.config.curriculum_margin
        bounds = jnp.array([(dial.easier_below, dial.harder_above) for dial in self.env.dials], jnp.float32)
        direction = (success > bounds[:, 1]).astype(jnp.float32) - (success < bounds[:, 0])
        step = jnp.where(evidence[:, 1] > 0, self.config.curriculum_step * direction, 0)
        moved = self.init().replace(levels=jnp.clip(state.levels + step, CALM, HARSH))
        return select(state.episodes >= self.config.curriculum_window, moved, state)

    def draw(self, key: jax.Array, state: DialState, params: Any) -> dict[str, jax.Array]:
        offsets = self.config.curriculum_spread * (2 * Stream(key).uniform(len(state.levels)) - 1)
        return at_levels(self.env, params, jnp.clip(state.levels + offsets, CALM, HARSH))

    def report(self, state: DialState) -> dict[str, jax.Array]:
        return {f"{dial.name}_dial": level for dial, level in zip(self.env.dials, state.levels, strict=True)}


def at_levels(env: Environment, params: Any, levels: jax.Array) -> dict[str, jax.Array]:
    """The parameters that the dials move, each on a line from calm (0) through `params` (1) to harsh (2)."""
    changes = {}
    for dial, level in zip(env.dials, levels, strict=True):
        for name in dial.moves:
            calm, own, harsh = (getattr(source, name) for source in (env.presets["calm"], params, env.presets["harsh"]))
            end = jnp.where(level < 1, calm, harsh)
            # A run's own value may lie beyond a preset. That half of the dial then stays at it.
            end = jnp.where((end - own) * (harsh - calm) * (level - 1) < 0, own, end)
            changes[name] = own + (end - own) * jnp.abs(level - 1)
    return changes


def refuse_ignored_params(env: Environment, params: Any, config: TrainConfig) -> None:
    for name in choose(env, config).overrides:
        if getattr(params, name) != getattr(env.default_params, name):
            raise UsageError(f"the curriculum of {env.id} sets {name} itself; to choose it, set curriculum to 'fixed'")


def choose(env: Environment, config: TrainConfig) -> Curriculum:
    """The curriculum that `config` asks for. Where there is nothing to move, `adaptive` is `fixed`."""
    if config.curriculum == "uniform":
        if not env.dials:
            raise UsageError(f"{env.id or 'this environment'} has no dials, which the uniform curriculum needs")
        return Uniform(env)
    if config.curriculum == "adaptive" and env.controller is not None:
        return env.controller
    return Adaptive(env, config) if config.curriculum == "adaptive" and env.dials else Fixed()
