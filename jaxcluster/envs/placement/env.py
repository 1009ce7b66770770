"""`Placement-v0` as an environment."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.core.curriculum import Dial
from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.files import Location
from jaxcluster.core.frozen import normalize_fields
from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.keys import fold_in
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import cast_fields, file_option, option, require_own_params
from jaxcluster.core.spaces import MultiDiscrete, Tree
from jaxcluster.core.trees import select
from jaxcluster.dynamics.arrays import masked_argmin, ratio, reduce_sum
from jaxcluster.dynamics.loops import if_any
from jaxcluster.envs.placement import arrivals, baselines, dynamics, least_waste, mixes, nodes, observe
from jaxcluster.envs.placement.setup import Setup
from jaxcluster.envs.placement.types import (
    WHOLE,
    Arrivals,
    ListedParams,
    MixParams,
    Observation,
    PlacementParams,
    State,
    Workload,
)
from jaxcluster.workloads.placement.lists import MOST_NODES

_CALM = {"cpu_only_share": 0.05, "sharing_share": 0.1, "multi_gpu_share": 0.0, "cpu_scale": 0.8}
_HARSH = {"cpu_only_share": 0.25, "sharing_share": 0.7, "multi_gpu_share": 0.2, "constrained_share": 0.33}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlacementEnv(Environment[State, Observation, ArrayLike, PlacementParams]):
    """Pods that share GPUs arrive one by one and never leave, and each needs a node."""

    num_nodes: int = option(None, "of a generated cluster: 128", high=MOST_NODES, count=True)
    demand: float = option(1.3, "the episode ends when pods have asked for this many times the GPUs", low=0.01, high=8)
    max_steps: int = option(None, "by default more than the pods that arrive", high=2**24, count=True)
    nodes: Location | None = file_option("a CSV list of nodes; by default they are generated")
    pods: Location | None = file_option("a CSV list of pods; by default each episode generates its own mix")

    _setup: Setup = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        cast_fields(self)
        setup = Setup.of(self.nodes, self.pods, self.num_nodes, self.demand)
        normalize_fields(self, num_nodes=setup.nodes, max_steps=self.max_steps or setup.ample_steps, _setup=setup)

    def reset(self, key: jax.Array, params: PlacementParams) -> tuple[State, TimeStep[Observation]]:
        require_own_params(params, self._setup.params)
        own = mixes.generated(fold_in(key, 0), params) if isinstance(params, MixParams) else None
        cluster = nodes.empty(params.cluster.kinds, self._node_order(fold_in(key, 1), params), self._setup.width)
        state = dynamics.begin(cluster, own, arrivals.begin(fold_in(key, 2), _workload(own, params), own is None))
        state, seen = self._look(state.replace(arrivals=self._arrival(state, params)), params)
        info = dynamics.info_of(jnp.int32(0), jnp.int32(0), jnp.int32(-1), jnp.bool_(False))
        return state, TimeStep(seen, info=info, decision=state.first_fit >= 0)

    def step(
        self, key: jax.Array, state: State, action: ArrayLike, params: PlacementParams
    ) -> tuple[State, TimeStep[Observation]]:
        live = ~state.arrivals.ended & (state.t < self.max_steps)
        state, info = dynamics.transition(state, self.action_space.coerce(action), live)
        following = fusion_barrier(select(live, self._arrival(state, params), state.arrivals))
        state, seen = self._look(state.replace(arrivals=following), params)
        reward, ended = info["allocated"].astype(jnp.float32) / WHOLE, following.ended
        truncated = ~ended & (state.t >= self.max_steps)
        return state, TimeStep(seen, reward, ended, truncated, info, decision=state.first_fit >= 0)

    def _node_order(self, key: jax.Array, params: PlacementParams) -> jax.Array:
        """The kind of each node of an episode."""
        return fusion_barrier(nodes.shuffled(key, params.cluster.kind))

    def _arrival(self, state: State, params: PlacementParams) -> Arrivals:
        workload = _workload(state.workload, params)
        return arrivals.draw(state.arrivals, workload, state.t, self._setup.target - state.arrived)

    def _look(self, state: State, params: PlacementParams) -> tuple[State, Observation]:
        seen = observe.observe(state, _workload(state.workload, params).mix, params.cluster.kinds, self._setup.capacity)
        return state.replace(first_fit=masked_argmin(0, seen.node_mask)), seen

    def restart(
        self, key: jax.Array, state: State, timestep: TimeStep, params: PlacementParams
    ) -> tuple[State, TimeStep[Observation]]:
        return if_any(timestep.done, lambda now: Environment.restart(self, key, *now, params), (state, timestep))

    def metrics(self, state: State) -> dict[str, jax.Array]:
        return {
            "allocation_rate": ratio(state.allocated, self._setup.capacity),
            "rejection_rate": ratio(state.rejected, state.t),
            "demand_at_first_rejection": ratio(state.arrived_before_rejection, self._setup.capacity),
        }

    def critic_potential(self, state: State, params: PlacementParams) -> jax.Array:
        """The free GPUs, less those that `least_waste` expects to stay free."""
        lost = least_waste.waste(least_waste.LeastWaste(), _workload(state.workload, params).mix, state.nodes)
        return (self._setup.capacity - state.allocated).astype(jnp.float32) / WHOLE - reduce_sum(lost)

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._setup.notes

    @property
    def evaluation_episodes(self) -> int:  # type: ignore[override]
        return 64 if self._setup.nodes <= 256 else 10

    @property
    def _cpu_tile(self) -> int:  # type: ignore[override]
        return max(4, min(64, 2**14 // self._setup.nodes))

    @property
    def observation_space(self) -> Tree:
        return observe.observation_space(self._setup)

    @property
    def action_space(self) -> MultiDiscrete:
        return MultiDiscrete([self._setup.nodes, self._setup.width])

    @property
    def default_params(self) -> PlacementParams:
        return self._setup.params

    @property
    def presets(self) -> Mapping[str, PlacementParams]:
        if not isinstance(params := self._setup.params, MixParams):
            return {"default": params}
        return {"calm": params.replace(**_CALM), "default": params, "harsh": params.replace(**_HARSH)}

    @property
    def dials(self) -> tuple[Dial, ...]:
        return (Dial("mix", tuple(_CALM | _HARSH)),) if isinstance(self._setup.params, MixParams) else ()

    @property
    def baselines(self) -> Mapping[str, Policy]:
        return baselines.by_name()

    @property
    def training_defaults(self) -> Mapping[str, Any]:
        batch = {"steps": 2_000_000, "num_envs": 64, "rollout_length": 64, "minibatches": 4}
        learning = {"discount": 1.0, "gae_lambda": 0.8, "entropy_weight": 0.0, "learning_rate": 2e-3}
        return {**batch, **learning, "curriculum": "uniform" if self.dials else "fixed"}


def _workload(own: Workload | None, params: PlacementParams) -> Workload:
    if isinstance(params, ListedParams):
        return params.workload
    assert own is not None
    return own
