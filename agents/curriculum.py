"""The curricula `fixed`, `uniform` and `adaptive`, and the choice of a run's curriculum."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float32, Int32

from jaxcluster.agents.config import TrainConfig, curriculum_of, names_code
from jaxcluster.agents.ppo import ALONE
from jaxcluster.agents.regret import Regret, baselines_of
from jaxcluster.agents.shards import Shards
from jaxcluster.core import registry
from jaxcluster.core.curriculum import Curriculum, DifficultyRule, Level, Outcomes
from jaxcluster.core.dials import CALM, HARSH, require_dials
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, argument
from jaxcluster.core.keys import Stream
from jaxcluster.core.trees import select
from jaxcluster.dynamics.arrays import count, ratio


class Fixed(Curriculum):
    """Every episode has the run's own parameters."""

    follows_episodes = False

    def draw(self, key: jax.Array, state: Any, params: Any) -> Level:
        return Level()


@dataclasses.dataclass(frozen=True)
class Uniform(Curriculum):
    """Every episode draws each dial uniformly, from calm to harsh."""

    env: Environment

    follows_episodes = False

    def draw(self, key: jax.Array, state: Any, params: Any) -> Level:
        return Level(HARSH * Stream(key).uniform(len(self.env.dials)))


class DialState(struct.PyTreeNode):
    levels: Float32[Array, " dials"]
    evidence: Float32[Array, "dials 2"]  # successes and trials since the last move
    episodes: Int32[Array, ""]  # finished since the last move


@dataclasses.dataclass(frozen=True)
class Adaptive(Curriculum):
    """Turns a dial up while the agent succeeds at its kind of trouble, and down while it fails.

    It moves once enough episodes have finished, and at most once an update: a large batch is better
    evidence about the present setting, and none about the next. A dial without a signal is drawn uniformly.
    """

    env: Environment
    config: TrainConfig

    follows_episodes = False

    def init(self, key: jax.Array, params: Any) -> DialState:
        dials = len(self.env.dials)
        levels = jnp.full(dials, self.config.curriculum_start, jnp.float32)
        return DialState(levels, jnp.zeros((dials, 2), jnp.float32), jnp.int32(0))

    def measure(self, last_state: Any) -> Float32[Array, "dials 2"]:
        return jnp.array([dial.signal(last_state) if dial.signal else (0, 0) for dial in self.env.dials], jnp.float32)

    def update(self, key: jax.Array, state: DialState, outcomes: Outcomes, params: Any) -> DialState:
        evidence = state.evidence + jnp.where(outcomes.finished[:, None, None], outcomes.measures, 0).sum(0)
        state = state.replace(evidence=evidence, episodes=state.episodes + count(outcomes.finished))
        success = ratio(evidence[:, 0], evidence[:, 1]) - self.config.curriculum_margin
        bounds = jnp.array([(dial.easier_below, dial.harder_above) for dial in self.env.dials], jnp.float32)
        direction = (success > bounds[:, 1]).astype(jnp.float32) - (success < bounds[:, 0])
        step = jnp.where(evidence[:, 1] > 0, self.config.curriculum_step * direction, 0)
        moved = self.init(key, params).replace(levels=jnp.clip(state.levels + step, CALM, HARSH))
        return select(state.episodes >= self.config.curriculum_window, moved, state)

    def draw(self, key: jax.Array, state: DialState, params: Any) -> Level:
        uniform = Stream(key).uniform(len(state.levels))
        near = state.levels + self.config.curriculum_spread * (2 * uniform - 1)
        return Level(near if self._watched.all() else jnp.where(self._watched, near, HARSH * uniform))

    def report(self, state: DialState) -> dict[str, jax.Array]:
        pairs = zip(self.env.dials, state.levels, strict=True)
        return {f"{dial.name}_dial": level for dial, level in pairs if dial.signal}

    @property
    def _watched(self) -> Bool[np.ndarray, " dials"]:
        return np.array([dial.signal is not None for dial in self.env.dials])


@dataclasses.dataclass(frozen=True)
class Ruled(Curriculum):
    """Follows an environment's own rule."""

    rule: DifficultyRule

    follows_episodes = False

    @property
    def overrides(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.rule.overrides

    def init(self, key: jax.Array, params: Any) -> Any:
        return self.rule.init()

    def measure(self, last_state: Any) -> Any:
        return self.rule.measure(last_state)

    def update(self, key: jax.Array, state: Any, outcomes: Outcomes, params: Any) -> Any:
        return self.rule.update(state, outcomes.measures, outcomes.finished)

    def draw(self, key: jax.Array, state: Any, params: Any) -> Level:
        return Level(params=self.rule.draw(key, state, params))

    def report(self, state: Any) -> dict[str, jax.Array]:
        return self.rule.report(state)


def require_usable(env: Environment, params: Any, config: TrainConfig, own: Curriculum | None = None) -> None:
    """Refuses a curriculum that does not fit `env`, and parameters that it would ignore."""
    plan = choose(env, config, own)
    if isinstance(plan, Regret):
        baselines_of(env, config)
    for name in plan.overrides:
        if getattr(params, name, None) != getattr(env.default_params, name, None):
            raise UsageError(f"the curriculum of {env.id} sets {name} itself; to choose it, set curriculum to 'fixed'")


def reads(plan: Curriculum, setting: str) -> bool:
    """False if the setting is another curriculum's."""
    owner = curriculum_of(setting)
    return owner is None or isinstance(plan, {"adaptive": Adaptive, "regret": Regret}[owner])


def unread(setting: str) -> str:
    """Why a setting has no effect."""
    needs = "dials that have a signal" if curriculum_of(setting) == "adaptive" else "dials"
    return f"has no effect: it needs the {curriculum_of(setting)} curriculum, and an environment with {needs}"


def own_of(env: Environment, given: Any) -> Curriculum | None:
    """The curriculum that the user has just given, as an object or a module:object; None for a built-in one's name."""
    if names_code(given):
        return registry.import_instance(given, Curriculum, env)
    return None if given is None or isinstance(given, str) else registry.instance(given, "curriculum", Curriculum, env)


def choose(env: Environment, config: TrainConfig, own: Curriculum | None = None, shards: Shards = ALONE) -> Curriculum:
    """The user's `own` curriculum, or the one that `config` names. With nothing to move, `adaptive` is `fixed`."""
    if own is not None:
        return own
    if names_code(config.curriculum):
        raise UsageError(
            f"the settings name a curriculum of your own, and a run never imports code by itself; "
            f"give it with {argument('curriculum', config.curriculum)}"
        )
    if config.curriculum == "adaptive" and (controller := env.controller) is not None:
        return controller if isinstance(controller, Curriculum) else Ruled(controller)
    if config.curriculum == "fixed" or (config.curriculum == "adaptive" and not env.dials):
        return Fixed()
    require_dials(env, env.default_params, f"the {config.curriculum} curriculum")
    if config.curriculum == "adaptive" and any(dial.signal for dial in env.dials):
        return Adaptive(env, config)
    return Regret(env, config, shards) if config.curriculum == "regret" else Uniform(env)
