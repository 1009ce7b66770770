"""`Fleet-v0` as an environment."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.curriculum import Dial
from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location
from jaxcluster.core.frozen import normalize_fields
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import cast_fields, declarations, file_option, option, require_own_params
from jaxcluster.core.spaces import Box, Tree
from jaxcluster.core.trees import digest, named_leaves, select
from jaxcluster.envs.fleet import admission, baselines, dynamics, generator, observe, scores, types
from jaxcluster.envs.fleet.types import Action, FleetParams, GeneratorParams, Layout, Observation, State, TraceParams
from jaxcluster.envs.fleet.workload import Cluster, Jobs, as_text
from jaxcluster.workloads import GavelTrace, Throughputs

_GENERATED_JOBS, _SLOTS, _TRACE_SLOTS = 64, 32, 128
_MOST_JOBS, _MOST_ROUNDS = 10**8, 2**29
_LAST_JOB_ROUNDS = 4096  # the longest generated job takes over 2,000 on its slowest type
_ByType = str | Sequence[float] | Mapping[str, float]


def _honest_prompt(state: State) -> tuple[jax.Array, jax.Array]:
    everyone, liars = state.tally.everyone, state.tally.liars
    return everyone.prompt - liars.prompt, everyone.jobs - liars.jobs


def _all_prompt(state: State) -> tuple[jax.Array, jax.Array]:
    return state.tally.everyone.prompt, state.tally.everyone.jobs


@dataclasses.dataclass(frozen=True)
class _Setup:
    """What follows from the options and their files."""

    contents: bytes  # a digest of the tables, so that a changed file makes another environment
    layout: Layout = dataclasses.field(compare=False)
    params: FleetParams = dataclasses.field(compare=False)
    gpu_types: tuple[str, ...] = dataclasses.field(compare=False)
    prices: tuple[float, ...] = dataclasses.field(compare=False)
    skipped: Mapping[str, int] = dataclasses.field(compare=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FleetEnv(Environment[State, Observation, Action, FleetParams]):
    """Rounds on a cluster of mixed GPU types, after Gavel."""

    gpus: _ByType | None = option(
        None, "GPUs of each type: 4,4,4 from the slowest, or with a throughput file k80=4,v100=2"
    )
    prices: _ByType | None = option(
        None, "a GPU-hour's price, written like gpus; by default each type's relative speed"
    )
    throughputs: Location | Throughputs | None = file_option("a Gavel throughput file; by default a synthetic table")
    trace: Location | GavelTrace | None = file_option(
        "a Gavel trace, which needs throughputs; by default jobs are generated"
    )
    num_jobs: int = option(None, "jobs in an episode: 64, or all of a trace", high=_MOST_JOBS, count=True)
    num_slots: int = option(
        None, "jobs that can be active at once: 32, or 128 for a trace", high=types.MOST_SLOTS, count=True
    )
    max_steps: int = option(None, "rounds at most; by default it grows with the jobs", high=_MOST_ROUNDS, count=True)
    warmup_jobs: int = option(0, "the first jobs, which the metrics leave out", low=0, high=_MOST_JOBS)
    measured_jobs: int = option(None, "the jobs after those that count; by default all", high=_MOST_JOBS, count=True)
    packing: bool = option(False, "two jobs may share GPUs", low=0, high=1)
    faithful: bool = option(False, "keep Gavel's quirks; needs dtype float64", low=0, high=1)
    dtype: Any = option("float32", "the precision of speeds and times", choices=("float32", "float64"))

    _setup: _Setup = dataclasses.field(init=False, repr=False)

    evaluation_episodes = 64  # an episode under strategy_proof takes thousands of solves

    def __post_init__(self) -> None:
        dtype = np.dtype(self.dtype).name if isinstance(self.dtype, type | np.dtype) else self.dtype
        normalize_fields(self, gpus=as_text(self.gpus), prices=as_text(self.prices), dtype=dtype)
        cast_fields(self)
        self._check_options()
        setup = self._set_up()
        normalize_fields(
            self,
            num_jobs=setup.layout.jobs,
            num_slots=setup.layout.slots,
            max_steps=setup.layout.max_steps,
            measured_jobs=len(setup.layout.measured),
            _setup=setup,
        )

    def _set_up(self) -> _Setup:
        cluster = Cluster.of(as_text(self.gpus), as_text(self.prices), self.throughputs)
        jobs = None if self.trace is None else Jobs.of(self.trace, cluster, self.num_jobs)
        layout = self._lay_out(cluster, jobs)
        kinds = cluster.kinds(layout, generated=jobs is None)
        params = GeneratorParams(kinds=kinds) if jobs is None else TraceParams(kinds=kinds, trace=jobs.arrays(layout))
        return _Setup(
            contents=digest(params),
            layout=layout,
            params=_calm(params) if self.faithful else params,
            gpu_types=cluster.table.gpu_types,
            prices=cluster.prices,
            skipped={} if jobs is None else jobs.skipped,
        )

    @property
    def gpu_types(self) -> tuple[str, ...]:
        """The types' names, slowest first, as along the first axis of an action."""
        return self._setup.gpu_types

    @property
    def skipped(self) -> Mapping[str, int]:
        """How many jobs of the trace were left out, by reason."""
        return self._setup.skipped

    def _check_options(self) -> None:
        for name in ("packing", "faithful"):
            if not isinstance(getattr(self, name), bool):
                raise UsageError(f"{name} must be true or false, not {getattr(self, name)!r}")
        if self.trace is not None and self.throughputs is None:
            raise UsageError("trace needs throughputs too: the file with the speed of each of its models")
        if self.faithful and self.dtype != "float64":
            raise UsageError("faithful needs dtype float64, as its clock is a floating-point number")
        self._require_dtype()

    def _require_dtype(self) -> None:
        if jax.dtypes.canonicalize_dtype(self.dtype) != self.dtype:
            raise UsageError("dtype float64 needs JAX's 64-bit mode: set JAX_ENABLE_X64=1, or use jax.enable_x64()")

    def _lay_out(self, cluster: Cluster, jobs: Jobs | None) -> Layout:
        total = (self.num_jobs or _GENERATED_JOBS) if jobs is None else len(jobs.kind)
        measured = range(self.warmup_jobs, self.warmup_jobs + self.measured_jobs if self.measured_jobs else total)
        if not measured or measured.stop > total:
            raise UsageError(
                f"warmup_jobs and measured_jobs must leave some of the {total:,} jobs, and ask for no more"
            )
        slots = self.num_slots or min(total, _SLOTS if jobs is None or self.packing else _TRACE_SLOTS)
        if self.packing and not 2 <= slots <= types.MOST_PAIRED_SLOTS:
            raise UsageError(f"num_slots must be between 2 and {types.MOST_PAIRED_SLOTS} with packing, not {slots:,}")
        rounds = _LAST_JOB_ROUNDS + 16 * total
        if jobs is not None:
            usual_round = declarations(FleetParams)["round_seconds"].default
            rounds = math.ceil(jobs.ample_seconds(cluster) / usual_round) + 8 * total
        rounds = self.max_steps or min(rounds, _MOST_ROUNDS)
        return Layout(cluster.gpus, slots, total, measured, rounds, self.faithful, self.packing, np.dtype(self.dtype))

    def _empty(self, key: jax.Array, params: FleetParams) -> State:
        self._require_dtype()
        require_own_params(params, self._setup.params)
        return admission.empty(generator.draw_seed(key), params, self._setup.layout)

    def reset(self, key: jax.Array, params: FleetParams) -> tuple[State, TimeStep[Observation]]:
        state = admission.admit(self._empty(key, params), params)[0]
        return state, TimeStep(observe.observe(state, params), info=dynamics.blank_info(self._setup.layout))

    def step(
        self, key: jax.Array, state: State, action: Action, params: FleetParams
    ) -> tuple[State, TimeStep[Observation]]:
        draws = generator.draw_faults(key, self._setup.layout)
        state, reward, info = dynamics.transition(state, self._coerce(action), draws, params)
        ended = state.terminated
        return state, TimeStep(observe.observe(state, params), reward, ended, state.out_of_time & ~ended, info)

    def restart(
        self, key: jax.Array, state: State, timestep: TimeStep, params: FleetParams
    ) -> tuple[State, TimeStep[Observation]]:
        # An episode that goes on has nobody left to admit, so only the new ones pay for this.
        state = admission.admit(select(timestep.done, self._empty(key, params), state), params, block=1)[0]
        return state, timestep.replace(observation=observe.observe(state, params))

    def _coerce(self, action: Action) -> Action:
        spaces = self.action_space.spaces
        needed = {name: box.shape for name, box in named_leaves(spaces).items()}
        given = {name: jnp.shape(leaf) for name, leaf in named_leaves(action).items()}
        if not isinstance(action, Action) or given != needed:
            raise UsageError(f"an action needs the shapes {needed}, not {given}; build it with observation.action")
        return jax.tree.map(Box.coerce, spaces, action)

    def metrics(self, state: State) -> dict[str, jax.Array]:
        if self.trace is None:
            return scores.metrics(state, self._setup.prices) | {"shortened_jobs": state.tally.shortened}
        return scores.metrics(state, self._setup.prices) | {"skipped_jobs": jnp.int32(sum(self.skipped.values()))}

    @property
    def observation_space(self) -> Tree:
        return observe.observation_space(self._setup.layout)

    @property
    def action_space(self) -> Tree:
        return observe.action_space(self._setup.layout)

    @property
    def default_params(self) -> FleetParams:
        return self._setup.params

    @property
    def presets(self) -> Mapping[str, FleetParams]:
        harsh = self._setup.params.replace(failure_probability=0.01, lie_probability=0.4)
        return {"calm": _calm(self._setup.params), "default": self._setup.params, "harsh": harsh}

    @property
    def baselines(self) -> Mapping[str, Policy]:
        # FIFO needs no solver, so by default it answers every change at once.
        prompt: dict[str, Any] = {} if self.faithful else {"interval": 0.0}
        return {
            "random": baselines.Random(),
            "fifo": baselines.Fifo(**prompt),
            "fifo_aware": baselines.FifoAware(**prompt),
            "isolated": baselines.Isolated(),
            "max_min_agnostic": baselines.MaxMinAgnostic(),
            "max_min": baselines.MaxMin(),
            **({"max_min_packing": baselines.MaxMinPacking()} if self.packing else {}),
            "water_filling": baselines.WaterFilling(),
            "strategy_proof": baselines.StrategyProof(),
            "shortest_remaining": baselines.ShortestRemaining(),
        }

    @property
    def training_defaults(self) -> Mapping[str, Any]:
        # A round's choice shows in the very next state, and looking further adds the noise of more arrivals.
        rates = {"gae_lambda": 0.5, "learning_rate": 0.015, "entropy_weight": 0.0}
        steps = 6_000_000 if self.packing else 2_000_000  # only with packing does the network start from nothing
        return {"steps": steps, "num_envs": 128, "minibatches": 8, **rates}

    @property
    def dials(self) -> tuple[Dial, ...]:
        return (
            Dial("adversarial", ("lie_probability",), _honest_prompt, harder_above=0.8, easier_below=0.78),
            Dial("failure", ("failure_probability",), _all_prompt, harder_above=0.8, easier_below=0.78),
        )


def _calm(params: FleetParams) -> FleetParams:
    return params.replace(failure_probability=0.0, lie_probability=0.0)
