"""`Autotune-v0` as an environment."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.core.curriculum import Dial
from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.errors import checking_shapes
from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import cast_fields, option
from jaxcluster.core.spaces import Box, Discrete
from jaxcluster.core.trees import select
from jaxcluster.dynamics.arrays import ratio
from jaxcluster.envs.autotune import baselines, dynamics, features, generator, types
from jaxcluster.envs.autotune.encoder import StateEncoder
from jaxcluster.envs.autotune.observe import SETTINGS, observe
from jaxcluster.envs.autotune.types import AutotuneParams, Observation, State


def _in_time(state: State) -> tuple[jax.Array, jax.Array]:
    return state.tally.arrived - state.tally.violated, state.tally.arrived


def _succeeded(state: State) -> tuple[jax.Array, jax.Array]:
    return state.tally.served, state.tally.served + state.tally.failed


@dataclasses.dataclass(frozen=True, kw_only=True)
class AutotuneEnv(Environment[State, Observation, ArrayLike, AutotuneParams]):
    """Tuning a serving pool from eight numbers."""

    max_gpus: int = option(16, "the largest pool; an episode starts with half of it", low=2, high=2**20)
    max_steps: int = option(types.STEPS_PER_DAY, "control intervals of five minutes", high=10**6)
    show_settings: bool = option(False, "six current settings follow the eight numbers")

    _cpu_tile = 1024

    def __post_init__(self) -> None:
        cast_fields(self)

    def reset(self, key: jax.Array, params: AutotuneParams) -> tuple[State, TimeStep[Observation]]:
        state = generator.draw_start(key, self.max_gpus)
        info = dict.fromkeys(dynamics.TERMS, jnp.float32(0)) | {"illegal_action": jnp.bool_(False)}
        return state, TimeStep(observe(state, self.show_settings), info=info)

    def step(
        self, key: jax.Array, state: State, action: ArrayLike, params: AutotuneParams
    ) -> tuple[State, TimeStep[Observation]]:
        with checking_shapes("an action is one integer"):
            chex.assert_shape(jnp.asarray(action), ())
        action, live = self.action_space.coerce(action), state.t < self.max_steps
        after, reward, terms = dynamics.transition(state, action, generator.draw_step(key), params)
        state = select(live, after, state)
        reward, terms = jax.tree.map(lambda value: jnp.where(live, value, 0), (reward, terms))
        info = terms | {"illegal_action": live & ~self.action_space.contains(action)}
        seen = observe(state, self.show_settings)
        return state, TimeStep(seen, reward, truncated=state.t >= self.max_steps, info=info)

    def restart(
        self, key: jax.Array, state: State, timestep: TimeStep, params: AutotuneParams
    ) -> tuple[State, TimeStep[Observation]]:
        state = fusion_barrier(select(timestep.done, generator.draw_start(key, self.max_gpus), state))
        return state, timestep.replace(observation=observe(state, self.show_settings))

    def metrics(self, state: State) -> dict[str, jax.Array]:
        tally = state.tally
        return {
            "served_rate": ratio(tally.served, tally.arrived),
            "violation_rate": ratio(tally.violated, tally.arrived),
            "error_rate": ratio(tally.failed, tally.arrived),
            "mean_latency": ratio(tally.waited, tally.arrived),
            "mean_gpus": ratio(tally.gpus, state.t),
            "utilization_rate": ratio(tally.utilization, state.t),
        }

    def critic_features(self, state: State, params: AutotuneParams) -> jax.Array:
        return features.hidden(state, params)

    @property
    def observation_space(self) -> Box:
        return Box(0, 1, [len(StateEncoder.names) + len(SETTINGS) * bool(self.show_settings)])

    @property
    def action_space(self) -> Discrete:
        return Discrete(len(types.ACTIONS))

    @property
    def default_params(self) -> AutotuneParams:
        return AutotuneParams()

    @property
    def presets(self) -> Mapping[str, AutotuneParams]:
        calm = AutotuneParams(burst_probability=0.0, failure_probability=0.0, drift_rate=0.0)
        harsh = AutotuneParams(burst_probability=0.06, burst_size=1.2, failure_probability=0.01, drift_rate=0.012)
        return {"calm": calm, "default": self.default_params, "harsh": harsh}

    @property
    def baselines(self) -> Mapping[str, Policy]:
        return {"random": baselines.Random(), "static": baselines.Static(), "threshold": baselines.Threshold()}

    @property
    def dials(self) -> tuple[Dial, ...]:
        return (
            Dial("burst", ("burst_probability", "burst_size"), _in_time, harder_above=0.99, easier_below=0.97),
            Dial("failure", ("failure_probability", "drift_rate"), _succeeded, harder_above=0.99, easier_below=0.97),
        )

    @property
    def training_defaults(self) -> Mapping[str, Any]:
        return {
            "steps": 20_000_000,
            "width": 12,
            "curriculum": "fixed",
            "learning_rate": 4e-3,
            "entropy_weight": 0.04,
            "discount": 0.95,
            "gae_lambda": 0.9,
        }
