"""`Trust-v0` as an environment, on a base that `Trust-v1` shares."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

import jax

from jaxcluster.core.curriculum import Dial
from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.fusion import by_platform
from jaxcluster.core.policy import ObservationT, Policy
from jaxcluster.core.settings import cast_fields, option
from jaxcluster.core.spaces import MultiDiscrete, Space
from jaxcluster.dynamics.arrays import count, ratio
from jaxcluster.dynamics.loops import replace_if
from jaxcluster.envs.trust import baselines, constants, dynamics, generator, hidden, observe
from jaxcluster.envs.trust.dynamics import StateT
from jaxcluster.envs.trust.types import Observation, State, TrustParams

ParamsT = TypeVar("ParamsT", bound=TrustParams)

_ADVERSARIAL = ("adversary_probability", "attack_probability")
_FAILURE = ("failure_probability", "secondary_failure_probability", "cascade_probability")


def _good(state: State) -> jax.Array:
    return (state.jobs.status == constants.ACCEPTED) & ~state.jobs.bad


def _good_without_faults(state: State) -> tuple[jax.Array, jax.Array]:
    return count(_good(state) & ~state.jobs.faulted), state.num_jobs - count(state.jobs.faulted)


def _good_without_lies(state: State) -> tuple[jax.Array, jax.Array]:
    return count(_good(state) & ~state.jobs.corrupted), state.num_jobs - count(state.jobs.corrupted)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SharedTrustEnv(Environment[StateT, ObservationT, jax.Array, ParamsT]):
    """The sizes, metrics, presets and dials that `Trust-v0` and `Trust-v1` have in common."""

    # The limits are what the packed fields of the state can hold.
    num_jobs: int = option(30, "jobs in an episode", high=4096)
    num_gpus: int = option(16, "GPUs", high=4096)
    num_workers: int = option(5, "workers, with 3 slots each", high=256)
    max_steps: int = option(120, "the horizon; keep it at 4 x num_jobs or more", high=32000)

    truncates = False

    def __post_init__(self) -> None:
        cast_fields(self)

    @property
    def sizes(self) -> generator.Sizes:
        return generator.Sizes(self.num_jobs, self.num_gpus, self.num_workers, self.max_steps)

    @abc.abstractmethod
    def _start(self, key: jax.Array, params: ParamsT) -> StateT: ...

    @abc.abstractmethod
    def _observe(self, state: StateT) -> ObservationT: ...

    def _start_if(self, done: jax.Array, key: jax.Array, params: ParamsT, state: StateT) -> StateT:
        return replace_if(done, self._start, (key, params), state)

    def restart(self, key: jax.Array, state: StateT, timestep: TimeStep, params: ParamsT) -> tuple[StateT, TimeStep]:
        state = self._start_if(timestep.done, key, params, state)
        state = by_platform(state, cpu=lambda same: same, accelerator=generator.recounted)
        return state, timestep.replace(observation=self._observe(state))

    def metrics(self, state: StateT) -> dict[str, jax.Array]:
        tally = state.tally
        poisoned = count((state.jobs.status == constants.ACCEPTED) & state.jobs.bad)
        return {
            "completion_rate": ratio(count(_good(state)), self.num_jobs),
            "poisoned_results": poisoned,
            "detection_rate": ratio(tally.detections, tally.detections + poisoned),
            "bad_results": tally.detections + poisoned,
            "verifications": tally.verifications,
            "utilization_rate": ratio(tally.busy, state.t * self.num_gpus),
            "work_lost": tally.work_lost,
        }

    @property
    def action_space(self) -> MultiDiscrete:
        return MultiDiscrete([5, self.num_jobs, self.num_gpus, self.num_workers])

    @property
    def presets(self) -> Mapping[str, ParamsT]:
        harsh = self.default_params.replace(
            adversary_probability=1.0,
            attack_probability=0.5,
            failure_probability=0.03,
            secondary_failure_probability=0.15,
            cascade_probability=1.0,
        )
        calm = self.default_params.replace(**dict.fromkeys(_ADVERSARIAL + _FAILURE, 0.0))
        return {"calm": calm, "default": self.default_params, "harsh": harsh}

    @property
    def training_defaults(self) -> Mapping[str, Any]:
        rates = {
            "learning_rate": 0.02,
            "entropy_weight": 0.02,
            "value_weight": 1.0,
            "discount": 0.998,
            "gae_lambda": 0.85,
        }
        return {"steps": 6_000_000, "remember": True, "optimizer": "muon", **rates}

    @property
    def dials(self) -> tuple[Dial, ...]:
        return (
            Dial("adversarial", _ADVERSARIAL, _good_without_faults, harder_above=0.8, easier_below=0.7),
            Dial("failure", _FAILURE, _good_without_lies, harder_above=0.9, easier_below=0.8),
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrustEnv(SharedTrustEnv[State, Observation, TrustParams]):
    """Scheduling when workers lie and GPUs fail."""

    def _start(self, key: jax.Array, params: TrustParams) -> State:
        return generator.draw_start(key, params, self.sizes)

    def _observe(self, state: State) -> Observation:
        return observe.observe(state)

    def reset(self, key: jax.Array, params: TrustParams) -> tuple[State, TimeStep]:
        state = self._start(key, params)
        return state, TimeStep(observe.observe(state), info=dynamics.blank_info())

    def step(self, key: jax.Array, state: State, action: Any, params: TrustParams) -> tuple[State, TimeStep]:
        draws = generator.draw_step(key, self.num_jobs, self.num_gpus)
        state, reward, info = dynamics.transition(state, self.action_space.coerce(action), draws, params)
        return state, TimeStep(observe.observe(state), reward, state.done, info=info)

    def critic_potential(self, state: State, params: TrustParams) -> jax.Array:
        return hidden.potential(state)

    def critic_features(self, state: State, params: TrustParams) -> jax.Array:
        return hidden.features(state)

    @property
    def observation_space(self) -> Space:
        return observe.observation_space(*self.sizes)

    @property
    def default_params(self) -> TrustParams:
        return TrustParams()

    @property
    def baselines(self) -> Mapping[str, Policy]:
        return {
            "random": baselines.Random(),
            "blind": baselines.Blind(),
            "verify_all": baselines.VerifyAll(),
            "trust": baselines.Trust(),
            "detective": baselines.Detective(),
            "oracle": baselines.Oracle(),
        }
