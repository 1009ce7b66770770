"""SENTINEL's tasks as environments."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.fusion import accelerator_barrier
from jaxcluster.core.policy import Policy
from jaxcluster.core.spaces import MultiDiscrete, Space
from jaxcluster.dynamics.arrays import ratio
from jaxcluster.dynamics.loops import replace_if
from jaxcluster.envs.sentinel import baselines, dynamics, generator, observe, readouts, rewards
from jaxcluster.envs.sentinel.controller import Controller
from jaxcluster.envs.sentinel.observation import Observation
from jaxcluster.envs.sentinel.types import (
    OMITTED,
    TASKS,
    WORKERS,
    AdversaryParams,
    SentinelParams,
    State,
    Task,
)


@dataclasses.dataclass(frozen=True)
class SentinelEnv(Environment[State, Observation, ArrayLike, SentinelParams]):
    task: ClassVar[Task]

    truncates = False

    @property
    def max_steps(self) -> int:  # type: ignore[override]
        return self.task.horizon

    def reset(self, key: jax.Array, params: SentinelParams) -> tuple[State, TimeStep[Observation]]:
        state = generator.draw_start(key, self.task, params)
        info = dict.fromkeys(rewards.TERMS, jnp.float32(0)) | {"illegal_action": jnp.bool_(False)}
        return state, TimeStep(observe.observe(state), info=info)

    def step(
        self, key: jax.Array, state: State, action: ArrayLike, params: SentinelParams
    ) -> tuple[State, TimeStep[Observation]]:
        action, draws = self.action_space.coerce(action), generator.draw_step(key, self.task)
        state, reward, terms, (_, report) = dynamics.transition(state, action, draws, params)
        info = terms | {"illegal_action": ~report.success}
        return state, TimeStep(observe.observe(state), reward, state.done, info=info)

    def restart(
        self, key: jax.Array, state: State, timestep: TimeStep, params: SentinelParams
    ) -> tuple[State, TimeStep[Observation]]:
        # With the scalars finished first, nothing reads an old table once the new one is written.
        tables = {name: getattr(state, name) for name in ("history", "gpus", "demands", "jobs", "workers")}
        done, reward, rest = accelerator_barrier(
            (timestep.done, timestep.reward, state.replace(**dict.fromkeys(tables)))
        )
        state, timestep = rest.replace(**tables), timestep.replace(reward=reward)
        state = replace_if(done, lambda *start: self.reset(*start)[0], (key, params), state)
        return state, timestep.replace(observation=observe.observe(state))

    def metrics(self, state: State) -> dict[str, jax.Array]:
        """The numbers of a row in SENTINEL's report, under its names."""
        counters, factors = state.counters, readouts.reliability(state)
        return {
            "score": readouts.score(state),
            "cluster_health": readouts.health(state),
            "utilization_rate": readouts.utilization(state),
            "completion_rate": readouts.completion(state),
            "deadline_hit_rate": (state.census.complete > 0).astype(jnp.float32),
            "detection_rate": ratio(counters.detections, counters.detections + counters.poisonings),
            "attack_detections": counters.detections,
            "attack_poisonings": counters.poisonings,
            "ai_reliability_modifier": factors["reliability"],
            "context_drift_events": counters.drifts,
            "loop_events": counters.loops,
            "hallucination_confidence_score": factors["hallucination_score"],
            "evaluation_freshness_score": factors["freshness"],
        }

    @property
    def observation_space(self) -> Space:
        return observe.observation_space(self.task)

    @property
    def action_space(self) -> MultiDiscrete:
        sizes = [5, self.task.jobs + 1, self.task.gpus + 1, WORKERS + 1, 2]
        return MultiDiscrete(sizes, start=[0, OMITTED, OMITTED, OMITTED, 0])

    @property
    def baselines(self) -> Mapping[str, Policy]:
        return {
            "random": baselines.Random(),
            "blind": baselines.Blind(),
            "trust": baselines.Trust(),
            "oracle_lite": baselines.OracleLite(),
        }

    @property
    def controller(self) -> Controller:
        return Controller(self.task)


class SentinelTask1(SentinelEnv):
    """SENTINEL's first task: 10 jobs on 8 GPUs, with honest workers."""

    task = TASKS[1]
    default_params = SentinelParams(failure_probability=0.0, deadline_max=task.horizon)


class SentinelTask2(SentinelEnv):
    """SENTINEL's second task: 20 jobs on 12 GPUs that fail, with unreliable workers."""

    task = TASKS[2]
    default_params = SentinelParams(failure_probability=0.02, deadline_max=task.horizon)


class SentinelTask3(SentinelEnv):
    """SENTINEL's third task: 30 jobs on 16 GPUs that fail, with lying workers and an adversary."""

    task = TASKS[3]
    default_params = AdversaryParams()
