"""`Dag-v0` as an environment."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxcluster.core.curriculum import Dial
from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.files import Location
from jaxcluster.core.frozen import normalize_fields
from jaxcluster.core.keys import Stream, fold_in, seed_of
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import cast_fields, file_option, option, require_own_params
from jaxcluster.core.spaces import MultiDiscrete, Tree
from jaxcluster.dynamics.arrays import foldable, reduce_any
from jaxcluster.dynamics.loops import if_any
from jaxcluster.dynamics.outages import Modelled
from jaxcluster.envs.dag import baselines, dynamics, executors, observe, scores, types, workload
from jaxcluster.envs.dag.setup import Setup
from jaxcluster.envs.dag.types import HORIZON, REWARD_UNIT, DagParams, Observation, Rules, State
from jaxcluster.workloads.dags.types import Dags

_STREAM_SLOTS, _MOST_JOBS, _MOST_STEPS = 32, 10**6, 2**29
_COSTS = ("time_cost", "stall_cost")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DagEnv(Environment[State, Observation, ArrayLike, DagParams]):
    """Spark-like jobs made of stages, on executors that take time to move."""

    num_executors: int = option(50, "the executors, each of which runs one task at a time", high=types.MOST_EXECUTORS)
    num_jobs: int = option(None, "in an episode: 20, or all of a file that gives arrivals", high=_MOST_JOBS, count=True)
    initial_jobs: int = option(None, "there at the start: all; the others arrive", low=0, high=_MOST_JOBS, count=True)
    num_slots: int = option(None, "jobs that can be active at once", high=types.MOST_SLOTS, count=True)
    ticks: int = option(128, "bound on a step's work: a tick handles up to 4 events", high=2**20)
    max_steps: int = option(None, "by default from the jobs' stages and tasks", high=_MOST_STEPS, count=True)
    trace: Location | Dags | None = file_option("TPC-H profiles or a JSON file of jobs; by default jobs are generated")

    _setup: Setup = dataclasses.field(init=False, repr=False)

    evaluation_episodes = 256

    def __post_init__(self) -> None:
        cast_fields(self)
        setup = Setup.of(self.trace, self.num_jobs, self.initial_jobs)
        normalize_fields(
            self,
            num_jobs=setup.jobs,
            initial_jobs=setup.initial_jobs,
            num_slots=min(self.num_slots or max(setup.initial_jobs, _STREAM_SLOTS), setup.jobs, types.MOST_SLOTS),
            max_steps=self.max_steps or min(setup.ample_steps(self.num_executors, self.ticks), _MOST_STEPS),
            _setup=setup,
        )

    def reset(self, key: jax.Array, params: DagParams) -> tuple[State, TimeStep[Observation]]:
        require_own_params(params, self._setup.params)
        stream, rows = Stream(fold_in(key, 0)), foldable(self.num_executors)
        jobs = workload.draw_jobs(stream, self.num_jobs, self.initial_jobs, self.num_executors, params)
        idle = executors.idle(self.num_executors, stream.uniform(rows) < params.straggler_probability)
        sizes = (jnp.arange(rows) < self.num_executors).astype(jnp.int32)
        moving, warmup = jnp.round(1000 * jnp.array([params.moving_delay, params.warmup_delay])).astype(jnp.int32)
        slowdown = jnp.float32(params.straggler_slowdown)
        rules = Rules(seed_of(fold_in(key, 1)), jnp.bool_(params.random_durations), moving, warmup, slowdown)
        outages = Modelled.begin(fold_in(key, 2), sizes, params.fault_multiplier)
        state = dynamics.begin(jobs, self.initial_jobs, self.num_slots, idle, outages, rules, params.tables)
        info = dict.fromkeys(_COSTS, jnp.float32(0)) | {"granted": jnp.int32(0), "illegal_action": jnp.bool_(False)}
        info["finished"] = jnp.full(self.num_slots, -1, jnp.int32)
        info["stage_ends"] = jnp.maximum(state.cluster.phase - types.DONE, -1)
        seen = observe.observe(state, params.tables, self.num_executors)
        state = state.replace(decision=_asks(seen))
        return state, TimeStep(seen, info=info, decision=state.decision)

    def step(
        self, key: jax.Array, state: State, action: ArrayLike, params: DagParams
    ) -> tuple[State, TimeStep[Observation]]:
        before, live = state.cluster.now, ~self._over(state)
        all_idle = np.array([-1, 0, self.num_executors], np.int32)
        action = jnp.where(state.decision, self.action_space.coerce(action), all_idle)
        state, info = dynamics.transition(state, action, live, params, self.ticks, self.max_steps)
        seen, elapsed = observe.observe(state, params.tables, self.num_executors), state.cluster.now - before
        info |= {name: info[name] / REWARD_UNIT for name in _COSTS}
        reward, truncated = -info["time_cost"] - info["stall_cost"], self._over(state) & ~state.terminated
        state, seconds = state.replace(decision=_asks(seen)), elapsed.astype(jnp.float32) / 1000
        return state, TimeStep(seen, reward, state.terminated, truncated, info, seconds, state.decision)

    def _over(self, state: State) -> jax.Array:
        return state.terminated | (state.cluster.now >= HORIZON) | (state.t >= self.max_steps)

    def restart(
        self, key: jax.Array, state: State, timestep: TimeStep, params: DagParams
    ) -> tuple[State, TimeStep[Observation]]:
        return if_any(timestep.done, lambda now: Environment.restart(self, key, *now, params), (state, timestep))

    def metrics(self, state: State) -> dict[str, jax.Array]:
        return scores.metrics(state)

    @property
    def observation_space(self) -> Tree:
        return observe.observation_space(self.num_slots, self._width, self.num_executors, self.num_jobs)

    @property
    def action_space(self) -> MultiDiscrete:
        return MultiDiscrete([self.num_slots + 1, self._width, self.num_executors], [-1, 0, 1])

    @property
    def _width(self) -> int:
        return self._setup.params.tables.tasks.shape[1]

    @property
    def default_params(self) -> DagParams:
        return self._setup.params

    @property
    def presets(self) -> Mapping[str, DagParams]:
        harsh = self._setup.params.replace(fault_multiplier=20.0, straggler_probability=0.2)
        return {"calm": self._setup.params, "default": self._setup.params, "harsh": harsh}

    @property
    def baselines(self) -> Mapping[str, Policy]:
        return baselines.by_name()

    @property
    def training_defaults(self) -> Mapping[str, Any]:
        batch = {"num_envs": 64, "rollout_length": 64, "minibatches": 8}
        # Advantages lean on rewards: where they lean on the critic, its errors undo the rule that the agent follows.
        rates = {"discount": 0.999, "gae_lambda": 0.98, "learning_rate": 0.002, "entropy_weight": 0.0}
        return {"steps": 320_000, **batch, **rates, "curriculum": "fixed"}

    @property
    def dials(self) -> tuple[Dial, ...]:
        return (
            Dial("failure", ("fault_multiplier",), scores.prompt_jobs, harder_above=0.7, easier_below=0.6),
            Dial("straggler", ("straggler_probability",), scores.prompt_jobs, harder_above=0.7, easier_below=0.6),
        )


def _asks(seen: Observation) -> jax.Array:
    return (seen.offered > 0) & reduce_any(seen.stages.schedulable.any(1))
