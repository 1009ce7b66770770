"""`Queue-v0` as an environment."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.core.curriculum import Dial
from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.errors import UsageError, checking_shapes
from jaxcluster.core.files import Location
from jaxcluster.core.frozen import normalize_fields
from jaxcluster.core.fusion import by_platform, makes_one_kernel
from jaxcluster.core.keys import Stream, fold_in
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import cast_fields, file_option, option, require_own_params
from jaxcluster.core.spaces import Discrete, Tree
from jaxcluster.core.trees import select
from jaxcluster.dynamics.arrays import count, foldable, take
from jaxcluster.dynamics.loops import if_any, only_if
from jaxcluster.envs.queue import (
    baselines,
    busy,
    dynamics,
    faults,
    foresight,
    generator,
    observe,
    playout,
    scores,
    types,
    workload,
)
from jaxcluster.envs.queue.setup import JobSource, Setup
from jaxcluster.envs.queue.types import PARTS, AnyParams, Jobs, Layout, Observation, Pick, State, Traced
from jaxcluster.workloads import FaultLog, Trace
from jaxcluster.workloads.traces.loading import as_trace

_HARSH = 10.0  # a fault multiplier
_BEARABLE = 10  # a slowdown
_COSTS = {"slowdown": "slowdown_cost", "wait": "wait_cost", "long_wait": "long_wait_cost"}
READING = ("format", "unit", "columns", "unfinished")


def _bearable(state: State) -> tuple[jax.Array, jax.Array]:
    slowdowns = scores.slowdowns(state)
    return count((slowdowns > 0) & (slowdowns <= _BEARABLE) & (state.setbacks.count == 0)), scores.scored_so_far(state)


@dataclasses.dataclass(frozen=True, kw_only=True)
class QueueEnv(Environment[State, Observation, ArrayLike | Pick, AnyParams]):
    """A batch queue on synthetic jobs or a real trace, with node faults."""

    gpus: int = option(None, "the cluster's size: 64, or what a trace says or needs", high=types.MOST_GPUS, count=True)
    gpus_per_node: int = option(8, "the GPUs of a node, all of which go down when it fails", high=types.MOST_GPUS)
    num_jobs: int = option(None, "jobs in an episode: 256, or fewer of a short trace", high=2**20, count=True)
    window: int = option(16, "waiting jobs that the agent sees", low=3, high=1024)
    discipline: str = option("rerank", "under commit a chosen job blocks all others", choices=("rerank", "commit"))
    objective: str = option("slowdown", "what the reward counts", choices=tuple(_COSTS))
    busy_start: bool = option(False, "earlier jobs, which are not scored, hold GPUs at the start", low=0, high=1)
    cooldown_jobs: int = option(0, "the last jobs of an episode, which run but are not scored", low=0, high=2**20)
    max_steps: int = option(None, "by default 4 for each job and 32 for each node", high=2**29, count=True)
    trace: Location | Trace | None = file_option("a job trace; by default jobs are generated")
    format: str | None = option(None, "the trace's format, if it is not to be detected")
    unit: str | None = option(None, "gpu or cpu, if not the format's own")
    columns: str | Sequence[str] | Mapping[str, str] | None = option(
        None, "names in order, as for sacct -o, or a mapping such as size=cards"
    )
    unfinished: str | None = option(None, "keep, to cut running jobs at the export's end and not skip them")
    partition: str | None = option(None, "use only this partition of the trace")
    holdout: float = option(0.4, "the later share of the trace, kept for evaluation", low=0, high=1)
    oracle: bool = option(False, "show true run times even if the trace has time limits", low=0, high=1)
    fault_log: Location | FaultLog | None = file_option("outages to replay in place of the fault model")
    fault_log_nodes: int | None = option(
        None, "nodes that the log covers, even if they never failed", high=2**20, count=True
    )

    _setup: Setup = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        cast_fields(self)
        self._check_options()
        setup = self._set_up()
        normalize_fields(
            self,
            columns=tuple(self.columns) if isinstance(self.columns, list) else self.columns,
            gpus=setup.source.gpus,
            num_jobs=setup.source.num_jobs,
            oracle=setup.source.oracle,
            max_steps=self.max_steps or 4 * (setup.source.earlier + setup.source.num_jobs) + 32 * setup.nodes,
            _setup=setup,
        )

    def _check_options(self) -> None:
        if not isinstance(self.holdout, int | float) or not 0 <= self.holdout < 1:
            raise UsageError(f"holdout must be at least 0 and below 1, not {self.holdout!r}")
        needs = dict.fromkeys([*READING, "partition"], "trace") | {"fault_log_nodes": "fault_log"}
        for name, needed in needs.items():
            if getattr(self, name) is not None and getattr(self, needed) is None:
                raise UsageError(f"{name} has no effect without {needed}")

    def _set_up(self) -> Setup:
        if self.trace is None:
            trace, source = None, JobSource.generated(self.gpus, self.num_jobs)
        else:
            trace = as_trace(self.trace, **{name: getattr(self, name) for name in READING})
            queued = workload.Workload.of(trace, self.oracle)
            source = JobSource.traced(queued, self.gpus, self.num_jobs, self.partition, self.holdout)
        if self.cooldown_jobs >= source.num_jobs:
            raise UsageError(f"cooldown_jobs ({self.cooldown_jobs:,}) must be below num_jobs ({source.num_jobs:,})")
        source = source.with_busy_start() if self.busy_start else source
        nodes, node_size = -(-source.gpus // self.gpus_per_node), self.gpus_per_node * PARTS
        layout = Layout(foldable(source.runners), self.window, source.users, node_size, self.discipline == "commit")
        if self.busy_start or self.cooldown_jobs:
            scored = source.earlier, source.earlier + source.num_jobs - self.cooldown_jobs
            layout = dataclasses.replace(layout, scored=scored)
        if self.fault_log is None:
            return Setup.of(source, layout, nodes)
        outages = workload.Outages.of(self.fault_log, self.fault_log_nodes, nodes, trace)
        return Setup.of(source, layout, nodes, outages)

    @property
    def skipped(self) -> Mapping[str, int]:
        """How many rows of the trace were left out, by reason."""
        return self._setup.source.skipped

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._setup.notes

    @property
    def evaluation_episodes(self) -> int:  # type: ignore[override]
        """With a trace, the number of disjoint windows in its held-out part."""
        return self._setup.source.held_out_windows or Environment.evaluation_episodes

    @property
    def _cpu_tile(self) -> int:  # type: ignore[override]
        return min(max(2**13 >> (self.num_jobs - 1).bit_length(), 16), 256)

    @property
    def _total(self) -> int:
        return self.gpus * PARTS

    @property
    def _rows(self) -> int:
        return self._setup.source.earlier + self.num_jobs

    @property
    def _costs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(["slowdown_cost", "wait_cost", _COSTS[self.objective]]))

    def evaluation_params(self, params: AnyParams, episode: jax.Array) -> AnyParams:
        """Disjoint windows of the later part in turn. Those past the last are scattered over it, and overlap."""
        if not isinstance(params, Traced):
            return params
        later, last = self._setup.source.first_held_out, len(params.trace.size) - self.num_jobs
        scattered = Stream(fold_in(jax.random.key(0), episode)).integers(later, last)
        first = jnp.where(episode < self.evaluation_episodes, later + episode * self.num_jobs, scattered)
        return params.replace(first_job=jnp.where(params.first_job < 0, first, params.first_job))

    def _generate(self, key: jax.Array, load: ArrayLike) -> Jobs:
        jobs, earlier = generator.generate(key, self.num_jobs, self._total, load), self._setup.source.earlier
        if not earlier:
            return jobs
        return jobs.after(generator.still_running(fold_in(key, 0), earlier, self._total, load, self.num_jobs))

    def _draw(self, key: jax.Array, params: AnyParams) -> tuple[Jobs, jax.Array]:
        """An episode's jobs, and the trace's time at the first."""
        require_own_params(params, self._setup.params)
        if not isinstance(params, Traced):
            return self._generate(key, params.load), jnp.int32(0)
        total = len(params.trace.size)
        drawn = Stream(key).integers(0, (self._setup.source.first_held_out or total) - self.num_jobs)
        first = jnp.minimum(jnp.where(params.first_job < 0, drawn, params.first_job), total - self.num_jobs)
        jobs = generator.cut(params.trace, first, self.num_jobs, params.load)
        if self.busy_start:
            jobs = jobs.after(busy.still_running(params.trace, first, self._setup.source.earlier, params.load))
        return jobs, take(params.trace.submit, first)

    def _begin(self, key: jax.Array, jobs: Jobs, start: jax.Array, params: AnyParams) -> State:
        setup = self._setup
        outages, down = faults.begin(key, jnp.int32(self._total), setup.nodes, setup.layout.node_size, start, params)
        origin = (setup.origin + start) / params.load
        state = dynamics.begin(jobs, self.num_jobs, self._total, outages, down, origin, params, setup.layout)
        return busy.start(state, setup.source.earlier) if self.busy_start else state

    def reset(self, key: jax.Array, params: AnyParams) -> tuple[State, TimeStep[Observation]]:
        state = self._begin(fold_in(key, 1), *self._draw(fold_in(key, 0), params), params)
        nobody, nothing = jnp.int32(-1), jnp.float32(0)
        info = {**dict.fromkeys(self._costs, nothing), "started": nobody, "finished": nobody}
        info["illegal_action"] = jnp.bool_(False)
        return state, TimeStep(observe.observe(state), info=info, decision=state.decision)

    def step(
        self, key: jax.Array, state: State, action: ArrayLike | Pick, params: AnyParams
    ) -> tuple[State, TimeStep[Observation]]:
        number = action.row if isinstance(action, Pick) else action
        with checking_shapes("an action is one integer"):
            chex.assert_shape(jnp.asarray(number), ())
        integer, live, before = self.action_space.coerce(number), ~self._over(state), state.now
        pick, illegal = (integer, integer != number) if isinstance(action, Pick) else observe.decode(state, integer)
        state, info = dynamics.transition(state, pick, live, params, self._rows, self.objective == "long_wait")
        state = observe.fill_window(state)
        cut_off = self._cut_off(state)
        due, nothing = live & cut_off, dict.fromkeys(self._costs, jnp.float32(0))

        def charged(otherwise: dict[str, jax.Array]) -> dict[str, jax.Array]:
            costs = scores.charge(state)
            return select(due, {name: costs[name] for name in otherwise}, otherwise)

        charge, jobs = if_any(due, charged, nothing), scores.scored_jobs(state)
        info |= {name: (info[name] + charge[name]) / jobs for name in charge} | {"illegal_action": illegal & live}
        elapsed = (state.now - before).astype(jnp.float32) * params.load / self._setup.source.mean_gap
        ended, reward = state.terminated, -info[_COSTS[self.objective]]
        return state, TimeStep(observe.observe(state), reward, ended, cut_off, info, elapsed, state.decision)

    def critic_features(self, state: State, params: AnyParams) -> jax.Array:
        return foresight.of(state, jnp.float32(self._setup.source.mean_gap) / params.load)

    def _playout(self, policy: Policy) -> Callable[..., tuple[State, TimeStep[None], jax.Array]] | None:
        def result(state: State) -> TimeStep[None]:
            metrics, cut_off = self.metrics(state), self._cut_off(state)
            wait = metrics["wait"] + (scores.mean_overdue(state, cut_off) if self.objective == "long_wait" else 0)
            cost = metrics["bounded_slowdown"] if self.objective == "slowdown" else wait / scores.HOUR
            return TimeStep(None, -cost, state.terminated, cut_off)

        def play(*arguments: Any) -> tuple[State, TimeStep[None], jax.Array]:
            states = playout.play(self._over, *arguments)
            return states, jax.vmap(result)(states), states.t

        ours = type(self) is QueueEnv and type(policy) in baselines.RULES  # a subclass may do what one kernel cannot
        return play if ours and makes_one_kernel() else None

    def _over(self, state: State) -> jax.Array:
        return state.terminated | state.out_of_time | (state.t >= self.max_steps)

    def _cut_off(self, state: State) -> jax.Array:
        return self._over(state) & ~state.terminated

    def restart(
        self, key: jax.Array, state: State, timestep: TimeStep, params: AnyParams
    ) -> tuple[State, TimeStep[Observation]]:
        if self.busy_start:  # which sorts, so a CPU skips it until an episode of the batch has ended
            return if_any(timestep.done, lambda now: self._restart(key, now[0], now[1], params), (state, timestep))
        return self._restart(key, state, timestep, params)

    def _restart(
        self, key: jax.Array, state: State, timestep: TimeStep, params: AnyParams
    ) -> tuple[State, TimeStep[Observation]]:
        if isinstance(params, Traced):
            jobs, start = self._draw(fold_in(key, 0), params)
        else:  # generating is dear, so on a CPU only the episodes that have ended do it

            @jax.jit
            def generate(key: jax.Array, load: jax.Array) -> Jobs:
                return self._generate(jax.random.wrap_key_data(key, impl="threefry2x32"), load)

            arguments = jax.random.key_data(fold_in(key, 0)), jnp.asarray(params.load)
            jobs = by_platform(
                cpu=lambda: only_if(timestep.done, generate, arguments, state.jobs, width=1),
                accelerator=lambda: generate(*arguments),
            )
            start = jnp.int32(0)
        fresh = self._begin(fold_in(key, 1), jobs, start, params)
        ended, state = timestep.done, select(timestep.done, fresh, state)
        # Most of a fresh observation is constant. That suits a CPU, but takes a minute to compile for a wide batch.
        seen = by_platform(
            cpu=lambda: select(ended, observe.observe(fresh), timestep.observation),
            accelerator=lambda: observe.observe(state),
        )
        return state, timestep.replace(observation=seen, decision=state.decision)

    def metrics(self, state: State) -> dict[str, jax.Array]:
        skipped = {} if self.trace is None else {"skipped_jobs": jnp.int32(sum(self.skipped.values()))}
        return scores.metrics(state, self._cut_off(state)) | skipped

    @property
    def observation_space(self) -> Tree:
        return observe.observation_space(self.window, self._rows)

    @property
    def action_space(self) -> Discrete:
        return Discrete(self.window + 1)

    @property
    def default_params(self) -> AnyParams:
        return self._setup.params

    @property
    def presets(self) -> Mapping[str, AnyParams]:
        if self.fault_log is not None:
            return {"default": self._setup.params}
        calm, harsh = (self._setup.params.replace(fault_multiplier=rate) for rate in (0.0, _HARSH))
        return {"calm": calm, "default": self._setup.params, "harsh": harsh}

    @property
    def baselines(self) -> Mapping[str, Policy]:
        return baselines.by_name(self._setup.layout.commit, self.oracle)

    @property
    def training_defaults(self) -> Mapping[str, Any]:
        batch = {"num_envs": 128, "rollout_length": 64, "minibatches": 8}
        usual = {"steps": 3_000_000, **batch, "entropy_weight": 0.01, "curriculum": "fixed"}
        if self.objective == "slowdown":
            return usual
        # A critic underrates what a job that is held back will cost, so advantages lean on it as little as they can.
        patient = {"gae_lambda": 1.0, "rollout_length": 128, "minibatches": 16, "value_weight": 2.0}
        return usual | patient | {"learning_rate": 0.001, "entropy_weight": 0.0}

    @property
    def dials(self) -> tuple[Dial, ...]:
        if self.fault_log is not None:
            return ()
        return (Dial("failure", ("fault_multiplier",), _bearable, harder_above=0.9, easier_below=0.8),)
