"""`Health-v0` as an environment."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.core.curriculum import Dial
from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.errors import UsageError, argument, checking_shapes
from jaxcluster.core.files import Location
from jaxcluster.core.frozen import normalize_fields
from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import cast_fields, file_option, option
from jaxcluster.core.spaces import MultiDiscrete, Tree
from jaxcluster.core.trees import select
from jaxcluster.dynamics.arrays import ratio, reduce_any, reduce_sum
from jaxcluster.envs.health import baselines, dynamics, generator, hidden, observe, sizes
from jaxcluster.envs.health.types import MOST_NODES, HealthParams, Observation, Order, State, Tally
from jaxcluster.workloads.traces.loading import as_trace
from jaxcluster.workloads.traces.types import Trace, by_reason

_USUAL_GPUS = 8
_READING = ("format", "unit", "columns")
_LOSSES = {f"lost_to_{loss.name.lower()}": loss for loss in dynamics.LOSSES}


def _unspoilt(state: State) -> tuple[jax.Array, jax.Array]:
    return state.tally[Tally.WORK], state.tally[Tally.WORK] + state.tally[Tally.CORRUPTION]


def _undisturbed(state: State) -> tuple[jax.Array, jax.Array]:
    done = state.tally[Tally.WORK] + state.tally[Tally.CORRUPTION]
    return done, done + state.tally[Tally.CRASHES] + state.tally[Tally.SLOWNESS]


@dataclasses.dataclass(frozen=True, kw_only=True)
class HealthEnv(Environment[State, Observation, ArrayLike, HealthParams]):
    """Finding the nodes that crash, slow down or corrupt large jobs."""

    num_nodes: int = option(256, "nodes in the cluster", high=MOST_NODES)
    gangs: str | Sequence[int] | None = option(None, "the sizes of the large jobs; by default 1/4 to 1/32, twice each")
    max_steps: int = option(720, "hours", high=10**6)
    trace: Location | Trace | None = file_option("a job log, whose mix of sizes gives the gangs")
    gpus_per_node: int = option(_USUAL_GPUS, "to turn the sizes in that log into nodes", high=2**16)
    format: str | None = option(None, "the log's format, if it is not to be detected")
    unit: str | None = option(None, "gpu or cpu, if not the format's own")
    columns: Any = option(None, "names in order, as for sacct -o, or a mapping such as size=cards")

    _sizes: tuple[int, ...] = dataclasses.field(init=False, repr=False)
    _notes: tuple[str, ...] = dataclasses.field(init=False, repr=False, compare=False)

    evaluation_episodes = 256

    def __post_init__(self) -> None:
        cast_fields(self)
        reading = {name: getattr(self, name) for name in _READING if getattr(self, name) is not None}
        notes: list[str] = []
        if self.trace is None:
            if idle := [*reading, *["gpus_per_node"] * (self.gpus_per_node != _USUAL_GPUS)]:
                raise UsageError(f"{idle[0]} has no effect without trace")
            own = sizes.by_default(self.num_nodes) if self.gangs is None else sizes.listed(self.gangs)
        elif self.gangs is not None:
            raise UsageError(f"the trace, which may be a run's own, gives the gangs, so leave {argument('gangs')} out")
        else:
            trace = as_trace(self.trace, **reading)
            own, notes = sizes.of_trace(trace, self.num_nodes, self.gpus_per_node)
            skipped = by_reason(trace.skipped)
            notes = [*trace.notes, *[f"Rows of the trace that gave no job: {skipped}."] * bool(skipped), *notes]
        if sum(own) > self.num_nodes:
            notes.append(f"The gangs need {sum(own):,} nodes and there are {self.num_nodes:,}, so some cannot run.")
        columns = self.columns
        if isinstance(columns, Mapping):
            columns = [f"{role}={name}" for role, name in columns.items()]
        normalize_fields(
            self,
            gangs=None if self.gangs is None else ",".join(map(str, own)),
            columns=tuple(columns) if isinstance(columns, list) else columns,
            _sizes=own or (0,),  # a gang without nodes never runs
            _notes=tuple(notes),
        )

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._notes

    @property
    def _cpu_tile(self) -> int:  # type: ignore[override]
        return max(1, min(256, 2**13 // self.num_nodes))

    def _info(self, sums: jax.Array, illegal: ArrayLike) -> dict[str, Any]:
        return {name: sums[place] for name, place in _LOSSES.items()} | {"illegal_action": illegal}

    def reset(self, key: jax.Array, params: HealthParams) -> tuple[State, TimeStep[Observation]]:
        state = generator.draw_start(key, self.num_nodes, self._sizes, params)
        return state, TimeStep(observe.observe(state), info=self._info(state.tally, jnp.bool_(False)))

    def _as_orders(self, action: ArrayLike) -> jax.Array:
        with checking_shapes("an action has an order for each node"):
            chex.assert_shape(jnp.asarray(action), (self.num_nodes,))
        return self.action_space.coerce(action)

    def step(
        self, key: jax.Array, state: State, action: ArrayLike, params: HealthParams
    ) -> tuple[State, TimeStep[Observation]]:
        orders, live = self._as_orders(action), state.t < self.max_steps
        draws = generator.draw_step(key, self.num_nodes, len(self._sizes))
        after, sums = dynamics.transition(state, orders, draws, params)
        state, sums = select(live, after, state), jnp.where(live, sums, 0)
        info = self._info(sums, live & reduce_any((orders < 0) | (orders >= len(Order))))
        reward = sums[Tally.WORK] / float(self.num_nodes * self.max_steps)
        return state, TimeStep(observe.observe(state), reward, truncated=state.t >= self.max_steps, info=info)

    def restart(
        self, key: jax.Array, state: State, timestep: TimeStep, params: HealthParams
    ) -> tuple[State, TimeStep[Observation]]:
        fresh = generator.draw_start(key, self.num_nodes, self._sizes, params)
        state = fusion_barrier(select(timestep.done, fresh, state))
        return state, timestep.replace(observation=observe.observe(state))

    def metrics(self, state: State) -> dict[str, jax.Array]:
        tally, hours = state.tally, state.t.astype(jnp.float32)
        return {
            "goodput": ratio(tally[Tally.WORK], hours * self.num_nodes),
            "gang_uptime": ratio(tally[Tally.GANG_HOURS], hours * reduce_sum(state.gangs.size)),
            **{name: tally[place] for name, place in _LOSSES.items()},
            "hours_to_find": ratio(tally[Tally.HIDDEN_HOURS], tally[Tally.DEFECTS]),
            "sound_nodes_repaired": tally[Tally.SOUND_REPAIRS],
        }

    def critic_features(self, state: State, params: HealthParams) -> jax.Array:
        return hidden.features(state, params)

    def _rewards_by_part(self, before: State, action: ArrayLike, after: State, params: HealthParams) -> Any:
        if type(self).step is not HealthEnv.step:  # a subclass may have another reward
            return None
        return hidden.credit(before, self._as_orders(action), after, params)

    @property
    def observation_space(self) -> Tree:
        largest = max(self.num_nodes, sum(self._sizes))
        return observe.space(self.num_nodes, len(self._sizes), largest, self.max_steps)

    @property
    def action_space(self) -> MultiDiscrete:
        return MultiDiscrete([len(Order)] * self.num_nodes)

    @property
    def default_params(self) -> HealthParams:
        return HealthParams()

    @property
    def presets(self) -> Mapping[str, HealthParams]:
        calm = HealthParams(lemon_share=0.0, slow_share=0.0, corrupt_share=0.0, liar_share=0.0)
        harsh = HealthParams(lemon_share=0.04, slow_share=0.02, corrupt_share=0.02, liar_share=0.02, fault_multiplier=3)
        return {"calm": calm, "default": self.default_params, "harsh": harsh}

    @property
    def baselines(self) -> Mapping[str, Policy]:
        return {
            "random": baselines.Random(),
            "reactive": baselines.Reactive(),
            "periodic": baselines.Periodic(),
            "diagnose": baselines.Diagnose(),
            "strikes": baselines.Strikes(),
            "bayes": baselines.Bayes(),
            "split": baselines.Split(),
            "oracle": baselines.Oracle(),
        }

    @property
    def dials(self) -> tuple[Dial, ...]:
        failure = ("lemon_share", "slow_share", "fault_multiplier")
        return (
            Dial("adversarial", ("corrupt_share", "liar_share"), _unspoilt, harder_above=0.9, easier_below=0.8),
            Dial("failure", failure, _undisturbed, harder_above=0.95, easier_below=0.9),
        )

    @property
    def training_defaults(self) -> Mapping[str, Any]:
        return {
            "steps": 1_000_000,
            "num_envs": 8,
            "rollout_length": 32,
            "minibatches": 4,
            "width": 16,
            "curriculum": "uniform",
            "learning_rate": 5e-4,
            "entropy_weight": 0.0,
            "discount": 0.998,
            "gae_lambda": 0.95,
        }
