"""`Queue-v0` as an environment."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.curriculum import Dial
from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.errors import UsageError
from jaxcluster.core.fusion import by_platform
from jaxcluster.core.keys import Stream, fold_in
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import cast_fields, file_option, option, require_own_params
from jaxcluster.core.spaces import Discrete, Tree
from jaxcluster.core.trees import digest, select
from jaxcluster.dynamics.arrays import count, foldable, take
from jaxcluster.dynamics.loops import if_any, only_if
from jaxcluster.envs.queue import baselines, dynamics, faults, generator, observe, scores, types, workload
from jaxcluster.envs.queue.types import PARTS, Jobs, Layout, Pick, State, Traced

_JOBS, _GPUS, _HARSH = 256, 64, 10.0
_BEARABLE = 10  # a slowdown
_COSTS = {"slowdown": "slowdown_cost", "wait": "wait_cost"}
READING = ("format", "unit", "columns", "unfinished")


def _bearable(state: State) -> tuple[jax.Array, jax.Array]:
    slowdowns = scores.slowdowns(state)
    return count((slowdowns > 0) & (slowdowns <= _BEARABLE) & (state.setbacks.count == 0)), state.arrived


@dataclasses.dataclass(frozen=True, kw_only=True)
class QueueEnv(Environment):
    """A batch queue on synthetic jobs or a real trace, with node faults."""

    gpus: Any = option(None, "of the cluster: 64, or what a trace says or needs", high=types.MOST_GPUS, count=True)
    gpus_per_node: int = option(8, "that a fault takes down", high=types.MOST_GPUS)
    num_jobs: Any = option(None, "jobs in an episode: 256, or fewer of a short trace", high=2**20, count=True)
    window: int = option(16, "waiting jobs that the agent sees", low=3, high=1024)
    discipline: str = option("rerank", "under commit a chosen job blocks all others", choices=("rerank", "commit"))
    objective: str = option("slowdown", "what the reward counts", choices=tuple(_COSTS))
    max_steps: Any = option(None, "by default 4 for each job and 32 for each node", high=2**29, count=True)
    trace: Any = file_option("a job trace; by default jobs are generated")
    format: Any = option(None, "of the trace, if it is not to be detected")
    unit: Any = option(None, "gpu or cpu, if not the format's own")
    columns: Any = option(None, "names in order, as for sacct -o, or a mapping such as size=cards")
    unfinished: Any = option(None, "keep, to cut running jobs at the export's end and not skip them")
    partition: Any = option(None, "use only this partition of the trace")
    holdout: float = option(0.4, "the later share of the trace, kept for evaluation", low=0, high=1)
    oracle: bool = option(False, "show true run times even if the trace has time limits", low=0, high=1)
    fault_log: Any = file_option("outages to replay in place of the fault model")
    fault_log_nodes: Any = option(None, "that the log covers, with those that never failed", high=2**20, count=True)

    skipped: Mapping[str, int] = dataclasses.field(init=False, repr=False, compare=False)
    """How many rows of the trace were left out, by reason."""
    _layout: Layout = dataclasses.field(init=False, repr=False, compare=False)
    _params: Any = dataclasses.field(init=False, repr=False, compare=False)
    _later: int = dataclasses.field(init=False, repr=False, compare=False)  # the first held-out job
    _gap: float = dataclasses.field(init=False, repr=False, compare=False)  # mean seconds between arrivals at load 1
    _origin: float = dataclasses.field(init=False, repr=False)
    _contents: bytes = dataclasses.field(init=False, repr=False)  # so that a changed file makes another environment

    def __post_init__(self) -> None:
        self._check_options()
        trace = None
        tables: dict[str, Any]
        if self.trace is None:
            vars(self).update(gpus=self.gpus or _GPUS, num_jobs=self.num_jobs or _JOBS, oracle=True, skipped={})
            vars(self).update(_gap=generator.mean_gap(self._total), _origin=0.0)
            tables, runners, users = {}, min(self.gpus, self.num_jobs), generator.USERS
        else:
            trace = workload.read(self.trace, **{name: getattr(self, name) for name in READING})
            jobs, users = self._take_in(workload.Workload.of(trace, self.oracle))
            tables, runners = {"trace": jobs}, workload.most_running(jobs.size, self._total, self.num_jobs)

        node_size = self.gpus_per_node * PARTS
        if self.fault_log is not None:
            outages = workload.Outages.of(self.fault_log, self.fault_log_nodes, self._nodes, trace)
            vars(self).update(notes=self.notes + outages.notes)
            kind: Any = types.GeneratedLogParams if trace is None else types.TraceLogParams
            params = kind(log=outages.events(self._total, node_size), **tables)
        else:  # a trace's run times already hold the faults that its cluster had
            params = types.GeneratedParams() if trace is None else types.TraceParams(fault_multiplier=0, **tables)
        vars(self).update(
            max_steps=self.max_steps or 4 * self.num_jobs + 32 * self._nodes,
            _layout=Layout(foldable(runners), self.window, users, node_size, self.discipline == "commit"),
            _cpu_tile=min(max(2**13 >> (self.num_jobs - 1).bit_length(), 16), 256),
            _params=params,
            _contents=digest(params),
        )

    def _check_options(self) -> None:
        cast_fields(self)
        if not isinstance(self.holdout, int | float) or not 0 <= self.holdout < 1:
            raise UsageError(f"holdout must be at least 0 and below 1, not {self.holdout!r}")
        for name, needed in {
            **dict.fromkeys([*READING, "partition"], "trace"),
            "fault_log_nodes": "fault_log",
        }.items():
            if getattr(self, name) is not None and getattr(self, needed) is None:
                raise UsageError(f"{name} has no effect without {needed}")
        if isinstance(self.columns, list):
            vars(self).update(columns=tuple(self.columns))

    def _take_in(self, source: workload.Workload) -> tuple[Jobs, int]:
        """Settles the sizes that depend on the trace. Gives its usable jobs, and the number of users."""
        inside = source.in_partition(None if self.partition is None else str(self.partition))
        notes = [workload.accounting(source.trace), *source.notes]
        if self.gpus is None:
            gpus, note = source.guess_gpus(inside)
            vars(self).update(gpus=gpus)
            notes.append(note)
        fits = source.jobs.size <= self._total
        left_out = {"other_partition": np.count_nonzero(~inside), "too_large": np.count_nonzero(inside & ~fits)}
        if left_out["too_large"]:
            notes.append(f"{left_out['too_large']:,} jobs are larger than the cluster, and are in no episode.")
        jobs = workload.select(source.jobs, inside & fits)

        total = len(jobs.size)
        later = round(total * (1 - self.holdout)) if self.holdout else 0
        room = min(later, total - later) if self.holdout else total
        length = self.num_jobs or min(_JOBS, room)
        if not 0 < length <= room:
            raise UsageError(
                f"the trace has {total:,} jobs that fit in {self.gpus:,} GPUs, which with holdout={self.holdout} is "
                f"too few for episodes of {max(length, 1):,}; lower num_jobs, or set holdout=0 to use them all"
            )
        if self.holdout:
            notes.append(f"Training uses the first {later:,} jobs, and evaluation the other {total - later:,}.")
        vars(self).update(
            num_jobs=length,
            oracle=source.oracle,
            skipped={**source.trace.skipped, **{reason: int(n) for reason, n in left_out.items() if n}},
            notes=tuple(notes),
            evaluation_episodes=(total - later) // length,
            _later=later,
            _gap=max(float(jobs.submit[(later or total) - 1] - jobs.submit[0]) / (later or total), 1.0),
            _origin=source.origin,
        )
        return jobs, len(source.users)

    @property
    def _total(self) -> int:
        return self.gpus * PARTS

    @property
    def _nodes(self) -> int:
        return -(-self.gpus // self.gpus_per_node)

    def evaluation_params(self, params: Any, episode: jax.Array) -> Any:
        """Disjoint windows of the later part in turn. Those past the last are scattered over it, and overlap."""
        if not isinstance(params, Traced):
            return params
        last = len(params.trace.size) - self.num_jobs
        scattered = Stream(fold_in(jax.random.key(0), episode)).integers(self._later, last)
        first = jnp.where(episode < self.evaluation_episodes, self._later + episode * self.num_jobs, scattered)
        return params.replace(first_job=jnp.where(params.first_job < 0, first, params.first_job))

    def _draw(self, key: jax.Array, params: Any) -> tuple[Jobs, jax.Array]:
        """An episode's jobs, and the trace's time at the first."""
        require_own_params(params, self._params)
        if not isinstance(params, Traced):
            return generator.generate(key, self.num_jobs, self._total, params.load), jnp.int32(0)
        total = len(params.trace.size)
        drawn = Stream(key).integers(0, (self._later or total) - self.num_jobs)
        first = jnp.minimum(jnp.where(params.first_job < 0, drawn, params.first_job), total - self.num_jobs)
        return generator.cut(params.trace, first, self.num_jobs, params.load), take(params.trace.submit, first)

    def _begin(self, key: jax.Array, jobs: Jobs, start: jax.Array, params: Any) -> State:
        outages, down = faults.begin(key, jnp.int32(self._total), self._nodes, self._layout.node_size, start, params)
        origin = (self._origin + start) / params.load
        return dynamics.begin(jobs, self.num_jobs, self._total, outages, down, origin, params, self._layout)

    def reset(self, key: jax.Array, params: Any) -> tuple[State, TimeStep]:
        state = self._begin(fold_in(key, 1), *self._draw(fold_in(key, 0), params), params)
        nobody, nothing = jnp.int32(-1), jnp.float32(0)
        info = {**dict.fromkeys(_COSTS.values(), nothing), "started": nobody, "finished": nobody}
        info["illegal_action"] = jnp.bool_(False)
        return state, TimeStep(observe.observe(state), info=info, decision=state.decision)

    def step(self, key: jax.Array, state: State, action: Any, params: Any) -> tuple[State, TimeStep]:
        if jnp.shape(number := action.row if isinstance(action, Pick) else action):
            raise UsageError(f"an action is one integer, not an array of shape {jnp.shape(number)}")
        whole, live, before = self.action_space.coerce(number), ~self._over(state), state.now
        pick, illegal = (whole, whole != number) if isinstance(action, Pick) else observe.decode(state, whole)
        state, info = dynamics.transition(state, pick, live, params, self.num_jobs)
        state, cut_off = observe.fill_window(state), self._cut_off(state)
        due, nothing = live & cut_off, (jnp.float32(0), jnp.float32(0))
        wait, slowdown = if_any(due, lambda old: select(due, scores.charge(state), old), nothing)
        info |= {"wait_cost": info["wait_cost"] + wait, "slowdown_cost": info["slowdown_cost"] + slowdown}
        info |= {name: info[name] / self.num_jobs for name in _COSTS.values()} | {"illegal_action": illegal & live}
        elapsed = (state.now - before).astype(jnp.float32) * params.load / self._gap
        ended, reward = state.terminated, -info[_COSTS[self.objective]]
        return state, TimeStep(observe.observe(state), reward, ended, cut_off, info, elapsed, state.decision)

    def _over(self, state: State) -> jax.Array:
        return state.terminated | state.out_of_time | (state.t >= self.max_steps)

    def _cut_off(self, state: State) -> jax.Array:
        return self._over(state) & ~state.terminated

    def restart(self, key: jax.Array, state: State, timestep: TimeStep, params: Any) -> tuple[State, TimeStep]:
        if isinstance(params, Traced):
            jobs, start = self._draw(fold_in(key, 0), params)
        else:  # generating is dear, so on a CPU only the episodes that have ended do it

            @jax.jit
            def generate(key: jax.Array, load: jax.Array) -> Jobs:
                return generator.generate(
                    jax.random.wrap_key_data(key, impl="threefry2x32"), self.num_jobs, self._total, load
                )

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
        return observe.observation_space(self.window, self.num_jobs)

    @property
    def action_space(self) -> Discrete:
        return Discrete(self.window + 1)

    @property
    def default_params(self) -> Any:
        return self._params

    @property
    def presets(self) -> Mapping[str, Any]:
        if self.fault_log is not None:
            return {"default": self._params}
        calm, harsh = (self._params.replace(fault_multiplier=rate) for rate in (0.0, _HARSH))
        return {"calm": calm, "default": self._params, "harsh": harsh}

    @property
    def baselines(self) -> Mapping[str, Policy]:
        return baselines.by_name(self._layout.commit, self.oracle)

    @property
    def training_defaults(self) -> Mapping[str, Any]:
        batch = {"num_envs": 128, "rollout_length": 64, "minibatches": 8}
        return {"steps": 3_000_000, **batch, "entropy_weight": 0.01, "curriculum": "fixed"}

    @property
    def dials(self) -> tuple[Dial, ...]:
        if self.fault_log is not None:
            return ()
        return (Dial("failure", ("fault_multiplier",), _bearable, harder_above=0.9, easier_below=0.8),)
