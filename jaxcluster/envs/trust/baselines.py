"""Scripted schedulers for `Trust-v0`. Their constants are traced, so they can be tuned like an agent."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.fusion import by_platform, fusion_barrier
from jaxcluster.core.keys import Stream
from jaxcluster.core.policy import ObservationT, Policy
from jaxcluster.core.settings import Params, param, probability
from jaxcluster.dynamics import ledger, scheduling
from jaxcluster.dynamics.arrays import bit_set, entrywise, has_bit, masked_argmax, masked_argmin, reduce_max, row, take
from jaxcluster.dynamics.batches import flat_map
from jaxcluster.envs.trust import constants, dynamics
from jaxcluster.envs.trust.constants import QUEUED, REVIEW, ROUNDING, RUNNING
from jaxcluster.envs.trust.observe import observe
from jaxcluster.envs.trust.types import Observation, State
from jaxcluster.envs.trust.views import GpuView, JobView


def _action(verify: Any, job: jax.Array, gpu: jax.Array, worker: jax.Array) -> jax.Array:
    """Verifies the job `verify`, or else allocates `job`, or else ticks; -1 stands for none."""
    possible = (job >= 0) & (gpu >= 0) & (worker >= 0)
    kind = jnp.where(verify >= 0, scheduling.VERIFY, jnp.where(possible, scheduling.ALLOCATE, scheduling.TICK))
    return jnp.maximum(jnp.stack([kind, jnp.where(verify >= 0, verify, job), gpu, worker]), 0).astype(jnp.int32)


def _blind_allocation(seen: Observation) -> tuple[jax.Array, jax.Array, jax.Array]:
    return (
        masked_argmin(seen.jobs.slack, seen.jobs.status == QUEUED),
        masked_argmin(seen.gpus.used, seen.masks.gpu),
        masked_argmin(seen.workers.running, seen.masks.worker),
    )


def _load(gpus: GpuView, if_degraded: jax.Array, if_fragile: jax.Array) -> jax.Array:
    """The memory that each GPU counts as holding, or -1 if it is to be avoided."""
    return jnp.where(gpus.down | gpus.xid79, -1, gpus.used + gpus.degraded * if_degraded + gpus.fragile * if_fragile)


def risk_of_own_worker(jobs: JobView, risk: jax.Array) -> jax.Array:
    """For each job, its entry in a `risk` of [workers, stakes]."""
    return take(risk.reshape(-1), 2 * jobs.worker + (jobs.priority >= constants.HIGH_STAKES))


class Random(Policy[Observation, jax.Array], Params):
    """Uniform over the legal types, then over their legal arguments."""

    def act(self, key: jax.Array, memory: Any, observation: Observation) -> tuple[Any, jax.Array]:
        stream, masks = Stream(key), observation.masks

        def any_of(mask: jax.Array) -> jax.Array:
            return masked_argmax(stream.uniform(len(mask)), mask)

        kind = any_of(masks.type)
        return memory, jnp.stack([kind, any_of(take(masks.job, kind)), any_of(masks.gpu), any_of(masks.worker)])


class Blind(Policy[Observation, jax.Array], Params):
    """The most urgent job to the emptiest GPU and the least busy worker; never verifies."""

    def act(self, key: jax.Array, memory: Any, observation: Observation) -> tuple[Any, jax.Array]:
        return memory, _action(-1, *_blind_allocation(observation))


class VerifyAll(Policy[Observation, jax.Array], Params):
    """As `Blind`, but verifies every result."""

    def act(self, key: jax.Array, memory: Any, observation: Observation) -> tuple[Any, jax.Array]:
        jobs = observation.jobs
        return memory, _action(masked_argmin(jobs.timer, jobs.status == REVIEW), *_blind_allocation(observation))


class Careful(Policy[ObservationT, jax.Array], Params):
    """Verifies its suspects first, and gives work only to workers whose risk is below a limit."""

    risk_limit: float = param(0.5, "a worker gets no job at this risk or more", low=0)
    pace_weight: float = param(0.05, "risk that a unit of pace makes up for", low=0)
    degraded_penalty: int = param(40, "GB that a degraded GPU counts as holding", low=0, high=1000)
    fragile_penalty: int = param(20, "GB that a fragile GPU counts as holding", low=0, high=1000)

    def _step(self, seen: Observation, risk: jax.Array, suspects: jax.Array) -> jax.Array:
        """`risk` is [workers, stakes] and `suspects` is [jobs]."""
        jobs, gpus, pace = seen.jobs, seen.gpus, seen.workers.pace
        high = jobs.priority >= constants.HIGH_STAKES
        willing = seen.masks.worker[:, None] & (risk < self.risk_limit)
        left, slack = jobs.work - jobs.progress - ROUNDING, jobs.slack.astype(jnp.float32)

        # A job has an eligible worker exactly when the fastest willing one is in time.
        fastest = reduce_max(jnp.where(willing, 2 * pace[:, None], 0).astype(jnp.int32).T) / 2  # paces are halves
        ready = (jobs.status == QUEUED) & (left <= slack * jnp.where(high, fastest[1], fastest[0]))
        urgency = jobs.slack - (constants.MAX_SLACK + 1) * jobs.priority
        job = masked_argmin(urgency, ready)

        its_high, its_left, its_slack = row((high, left, slack), job)

        def judged(risk: jax.Array, pace: jax.Array, has_room: jax.Array) -> tuple[jax.Array, jax.Array]:
            its_risk = jnp.where(its_high, risk[..., 1], risk[..., 0])
            eligible = has_room & (its_risk < self.risk_limit) & (its_left <= its_slack * pace)
            return self.pace_weight * pace - its_risk, eligible

        worker = masked_argmax(*entrywise(judged, risk, pace, seen.masks.worker))

        penalties = (jnp.full_like(gpus.used, penalty) for penalty in (self.degraded_penalty, self.fragile_penalty))
        load = flat_map(_load, gpus, *penalties)
        gpu = masked_argmin(load, load >= 0)
        return _action(masked_argmin(-jobs.priority, suspects), job, gpu, worker)


class Trust(Careful[Observation]):
    """Judges workers by the ledger, and verifies the jobs on which too much is at risk."""

    prior: float = probability(0.3, "risk of an unknown worker")
    spillover: float = probability(0.25, "weight of a result at the other stakes")
    suspicion: float = param(0.35, "verify a job when risk times priority is above this", low=0)

    def act(self, key: jax.Array, memory: Any, observation: Observation) -> tuple[Any, jax.Array]:
        risk = ledger.risk(observation.workers.ledger, self.prior, self.spillover)
        return memory, self._step(observation, risk, self._suspects(observation.jobs, risk))

    def _suspects(self, jobs: JobView, risk: jax.Array) -> jax.Array:
        unchecked, levels = (jobs.status >= RUNNING) & ~jobs.checked, np.arange(constants.MAX_PRIORITY + 1)

        def job_by_job() -> jax.Array:
            return risk_of_own_worker(jobs, risk) * jobs.priority > self.suspicion

        def from_one_word() -> jax.Array:
            """With a bit for each worker and priority, which spares a CPU a look-up for each job."""
            by_level = jnp.where(levels >= constants.HIGH_STAKES, risk[:, 1:], risk[:, :1]) * levels.astype(np.float32)
            word = fusion_barrier(bit_set((by_level > self.suspicion).ravel()))
            return has_bit(word, len(levels) * jobs.worker + jobs.priority)

        on_cpu = from_one_word if len(risk) * len(levels) <= 32 else job_by_job
        return unchecked & by_platform(cpu=on_cpu, accelerator=job_by_job)


class Detective(Trust):
    """As `Trust`, and reads two tells: a slow worker is honest, and a result that comes too soon is bad.

    Its memory is each job's progress when it was last seen outside review.
    """

    def init(self, observation: Observation) -> jax.Array:
        return observation.jobs.progress

    def act(self, key: jax.Array, memory: jax.Array, observation: Observation) -> tuple[jax.Array, jax.Array]:
        jobs, workers = observation.jobs, observation.workers
        risk = ledger.risk(workers.ledger, self.prior, self.spillover)
        risk = jnp.where(workers.pace[:, None] < 1, dynamics.HONEST_ERROR, risk)
        in_review = jobs.status == REVIEW
        too_soon = in_review & (memory + take(workers.pace, jobs.worker) + ROUNDING < jobs.work)
        action = self._step(observation, risk, self._suspects(jobs, risk) | too_soon)
        return jnp.where(in_review, memory, jobs.progress), action


class Oracle(Careful[State]):
    """Knows each worker's true chances, and which jobs are bad."""

    privileged = True
    risk_limit: float = param(0.6, "a worker gets no job at this risk or more", low=0)

    def act(self, key: jax.Array, memory: Any, observation: State) -> tuple[Any, jax.Array]:
        workers, seen = observation.workers, observe(observation)
        stakes = jnp.array([False, True])
        risk = dynamics.chance_of_bad(workers.behaviour[:, None], workers.allocations[:, None], stakes)
        return memory, self._step(
            seen, risk, (seen.jobs.status >= RUNNING) & observation.jobs.bad[: observation.num_jobs]
        )
