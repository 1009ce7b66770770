"""What can be learned by comparing one observation with the last. Stored agents depend on these features too."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float32, Int32

from jaxcluster.core.errors import UsageError
from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics import ledger
from jaxcluster.dynamics.arrays import segment_sum, take, take_along
from jaxcluster.dynamics.scheduling import Entities
from jaxcluster.envs.trust import features
from jaxcluster.envs.trust.constants import REVIEW, REVIEW_STEPS, ROUNDING, RUNNING
from jaxcluster.envs.trust.dynamics import EARLY_SHARE
from jaxcluster.envs.trust.types import Observation


class Notes(struct.PyTreeNode):
    progress: Float32[Array, " jobs"]  # as it last was before any review
    turn: Int32[Array, " jobs"]  # which of its worker's allocations it is, from 1; 0 unless it runs or is in review
    hasty: Int32[Array, " workers"]  # jobs handed in just as they reached EARLY_SHARE of their work
    thorough: Int32[Array, " workers"]  # jobs that ran on past it
    forged: Int32[Array, " workers"]  # jobs that were handed in at some other time before their end

    @classmethod
    def blank(cls, seen: Observation) -> "Notes":
        if not isinstance(seen, Observation):
            raise UsageError("an agent that remembers needs the observation of Trust-v0")
        by_job, by_worker = jnp.zeros_like(seen.jobs.work), jnp.zeros_like(seen.workers.running)
        return cls(jnp.zeros_like(seen.jobs.progress), by_job, by_worker, by_worker, by_worker)

    def after(self, seen: Observation) -> "Notes":
        jobs, in_review = seen.jobs, seen.jobs.status == REVIEW
        progress = jnp.where(in_review, self.progress + jobs.speed, jobs.progress)
        mark = EARLY_SHARE * jobs.work - ROUNDING
        crossed = ((self.progress < mark) | (self.turn == 0)) & (progress >= mark)  # or it has just resumed past it
        crossed &= jobs.visible  # the others show no work, and worker 0
        sudden = in_review & (jobs.timer == REVIEW_STEPS) & (progress + ROUNDING < jobs.work)
        events = jnp.where(sudden, jnp.where(crossed, 1, 1 << 4), jnp.where(crossed, 1 << 8, 0))  # 3 of each at most
        new = fusion_barrier(segment_sum(events.astype(jnp.int32), jobs.worker, len(self.hasty)))
        turn = jnp.where(self.turn > 0, self.turn, take(seen.workers.allocations, jobs.worker))
        counts = self.hasty + (new & 15), self.thorough + (new >> 8), self.forged + (new >> 4 & 15)
        return fusion_barrier(Notes(progress, jnp.where(jobs.status >= RUNNING, turn, 0), *counts))


def owners(seen: Observation) -> jax.Array:
    """Each job's worker, or -1."""
    return jnp.where(seen.jobs.status >= RUNNING, seen.jobs.worker, -1)


def entities(seen: Observation, notes: Notes) -> Entities:
    """`notes` include `seen`. Both may have a batch as their last axis."""
    plain, jobs, placed = seen.entities(), seen.jobs, seen.jobs.status >= RUNNING
    by_job = {
        "too_soon": 2 * ((jobs.status == REVIEW) & (notes.progress + ROUNDING < jobs.work)),
        "past_early_share": placed & (notes.progress + ROUNDING >= EARLY_SHARE * jobs.work),
        "late_turn": jnp.clip((notes.turn - 3) / 3, 0, 2),
        "on_cascading_gpu": placed & take_along(seen.gpus.xid79, jobs.gpu),
    }
    counts = seen.workers.ledger
    bad_low, bad_high = counts[:, ledger.BAD_LOW], counts[:, ledger.BAD_HIGH]
    by_worker = {
        "hasty": notes.hasty > 0,
        "thorough": jnp.minimum(notes.thorough / 3, 1),
        "unexplained_bad": jnp.clip(bad_low + bad_high - notes.hasty - notes.forged, 0, 2),
        "good_high": jnp.minimum(counts[:, ledger.GOOD_HIGH], 2),
        "bad_low": jnp.minimum(bad_low, 2),
    }
    return features.extended(plain, jobs=by_job, workers=by_worker).replace(owner=owners(seen))
