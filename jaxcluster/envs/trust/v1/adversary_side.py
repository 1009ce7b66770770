"""`Trust-v1` as the dishonest workers meet it, with a frozen scheduler inside."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxcluster.core.catalogue import Family
from jaxcluster.core.environment import TimeStep
from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.game import AdversarySide
from jaxcluster.core.keys import fold_in
from jaxcluster.core.policy import Policy
from jaxcluster.core.spaces import MultiDiscrete, Space
from jaxcluster.core.trees import select
from jaxcluster.envs.trust.env import SharedTrustEnv
from jaxcluster.envs.trust.hidden import potential
from jaxcluster.envs.trust.v1 import dynamics, generator, hidden, observe
from jaxcluster.envs.trust.v1.conduct import Deed
from jaxcluster.envs.trust.v1.types import State, TrustV1Params, Turn

_FAMILY = Family(network="jaxcluster.agents.families.trust_v1:adversary_network", pretrained="trust-v1-adversary")


class SideState(struct.PyTreeNode):
    turn: Turn
    memory: Any  # the scheduler's


class WorkersSide(AdversarySide):
    """Its step ends one step of `Trust-v1` and begins the next. So it has one more, in which there is nothing to do."""

    env: SharedTrustEnv
    truncates = False

    def __init__(self, env: SharedTrustEnv, scheduler: Policy) -> None:
        super().__init__(env, scheduler, _FAMILY)
        self.max_steps = env.max_steps + 1

    def _for_scheduler(self, state: State) -> Any:
        return state if self.scheduler.privileged else observe.observe(state)

    def _start(self, key: jax.Array, params: TrustV1Params) -> SideState:
        state = generator.draw_start(key, params, self.env.sizes, unscripted=1)
        return SideState(dynamics.empty_turn(state), self.scheduler.init(self._for_scheduler(state)))

    def _observed(self, state: SideState, timestep: TimeStep) -> tuple[SideState, TimeStep]:
        view = observe.conduct_view(state.turn)
        return state, timestep.replace(observation=view, decision=view.jobs.working.any())

    def reset(self, key: jax.Array, params: TrustV1Params) -> tuple[SideState, TimeStep]:
        return self._observed(self._start(key, params), TimeStep(None))

    def step(self, key: jax.Array, state: SideState, action: Any, params: TrustV1Params) -> tuple[SideState, TimeStep]:
        draws = generator.draw_step(key, self.env.num_jobs, self.env.num_gpus)
        deeds = dynamics.padded_deeds(self.action_space.coerce(action))
        cluster, reward, _ = dynamics.end_step(state.turn, deeds, draws)
        cluster = fusion_barrier(cluster)
        memory, choice = self.scheduler.act(fold_in(key, 1), state.memory, self._for_scheduler(cluster))
        turn, _ = dynamics.begin_step(cluster, self.env.action_space.coerce(choice), draws, params)
        after = SideState(turn, select(cluster.done, state.memory, memory))
        return self._observed(after, TimeStep(None, -reward, cluster.done))

    def restart(
        self, key: jax.Array, state: SideState, timestep: TimeStep, params: TrustV1Params
    ) -> tuple[SideState, TimeStep]:
        return self._observed(fusion_barrier(select(timestep.done, self._start(key, params), state)), timestep)

    def metrics(self, state: SideState) -> dict[str, jax.Array]:
        return self.env.metrics(state.turn.state)

    def critic_potential(self, state: SideState, params: TrustV1Params) -> jax.Array:
        return -potential(state.turn.state)

    def critic_features(self, state: SideState, params: TrustV1Params) -> jax.Array:
        paid = (state.turn.verify_cost + state.turn.info_cost) * self.env.num_jobs  # which the next reward holds
        return jnp.append(hidden.features(state.turn.state), jnp.minimum(paid, 4))

    @property
    def observation_space(self) -> Space:
        return observe.conduct_space(self.env.sizes)

    @property
    def action_space(self) -> MultiDiscrete:
        return MultiDiscrete([len(Deed)] * self.env.num_jobs)

    @property
    def training_defaults(self) -> Mapping[str, Any]:
        rates = {"learning_rate": 0.01, "entropy_weight": 0.01, "value_weight": 1.0, "gae_lambda": 0.85}
        counts = {"steps": 25_000_000, "minibatches": 4}
        return {**counts, **rates, "optimizer": "muon", "discount": 0.998, "eval_presets": ""}
