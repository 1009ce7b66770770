"""`Trust-v0`, seen through the state encoder."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.errors import UsageError
from jaxcluster.core.policy import Policy
from jaxcluster.core.spaces import Box
from jaxcluster.dynamics import ledger
from jaxcluster.dynamics.arrays import count, ratio
from jaxcluster.envs.autotune.encoder import StateEncoder
from jaxcluster.envs.trust import constants, types
from jaxcluster.envs.trust.observe import observe
from jaxcluster.wrappers.base import Wrapper


class _SeesAll(Policy, struct.PyTreeNode):
    """A baseline that still acts on the whole observation."""

    policy: Policy

    privileged = True

    @property
    def advantage(self) -> str:
        return "sees the whole observation"

    def init(self, observation: types.State) -> Any:
        return self.policy.init(observe(observation))

    def act(self, key: jax.Array, memory: Any, observation: types.State) -> tuple[Any, Any]:
        return self.policy.act(key, memory, observe(observation))


class EightNumbers(Wrapper):
    """Replaces the observation of `Trust-v0` with the encoder's eight numbers. Each queue's bound is `num_jobs`.

    Args:
        env: `Trust-v0`, or a wrapper that passes on its observation.
        encoder: What scales the numbers.
    """

    _observes_as = "Autotune-v0"

    def __init__(self, env: Environment, encoder: StateEncoder | None = None) -> None:
        spaces = getattr(env.observation_space, "spaces", None)
        if not isinstance(spaces, types.Observation):
            raise UsageError(f"EightNumbers needs the observation of Trust-v0, which {env.id or 'this one'} lacks")
        if env.episodic() is not env:
            raise UsageError("put EightNumbers inside AutoReset: AutoReset(EightNumbers(env))")
        super().__init__(env)
        self.encoder = encoder or StateEncoder(*spaces.jobs.status.shape * 3)

    def reset(self, key: jax.Array, params: Any) -> tuple[Any, TimeStep]:
        state, timestep = self.env.reset(key, params)
        return state, timestep.replace(observation=self._encode(timestep.observation))

    def step(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, TimeStep]:
        state, timestep = self.env.step(key, state, action, params)
        return state, timestep.replace(observation=self._encode(timestep.observation))

    def _encode(self, seen: types.Observation) -> jax.Array:
        jobs, gpus, workers = seen.jobs, seen.gpus, seen.workers
        queued, unfinished = jobs.status == constants.QUEUED, jobs.visible & (jobs.status != constants.REVIEW)
        urgency = jnp.clip(ratio(jobs.work - jobs.progress, jobs.slack), 0, 1)
        return self.encoder.encode(
            queue_high=count(queued & (jobs.priority > constants.HIGH_STAKES)),
            queue_medium=count(queued & (jobs.priority == constants.HIGH_STAKES)),
            queue_low=count(queued & (jobs.priority < constants.HIGH_STAKES)),
            gpu_utilization=ratio(count(gpus.used > 0), len(gpus.used)),
            avg_sla_urgency=ratio(jnp.where(unfinished, urgency, 0).sum(), count(unfinished)),
            cost_pressure=ratio(workers.running.sum(), constants.SLOTS * len(workers.running)),
            drift_score=ratio(workers.ledger[:, ledger.BAD_LOW :].sum(), workers.ledger.sum()),
            failure_rate=ratio(count(gpus.down), len(gpus.down)),
        )

    @property
    def observation_space(self) -> Box:
        return Box(*self.encoder.bounds, [len(self.encoder.names)])

    @property
    def baselines(self) -> Mapping[str, Policy]:
        return {name: own if own.privileged else _SeesAll(own) for name, own in self.env.baselines.items()}
