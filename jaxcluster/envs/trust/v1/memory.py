"""What a scheduler can learn by comparing one observation with the last. Stored agents depend on these notes."""

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float32, Int32

from jaxcluster.core.errors import UsageError
from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics import ledger
from jaxcluster.dynamics.arrays import segment_sum, take
from jaxcluster.dynamics.packed import Bits, Packed
from jaxcluster.envs.trust.constants import REVIEW, REVIEW_STEPS, ROUNDING, RUNNING
from jaxcluster.envs.trust.v1.types import Observation


class _Events(Packed):
    """Of one step, so that one sum by worker counts them all."""

    sudden = Bits(8)
    complete = Bits(8)
    gone = Bits(8)  # a sudden result has left review


class Notes(struct.PyTreeNode):
    progress: Float32[Array, " jobs"]  # as it truly was when the job was handed in
    turn: Int32[Array, " jobs"]  # which of its worker's allocations it is, from 1; 0 unless it runs or is in review
    suspect: Int32[Array, " jobs"]  # its worker, if it is in review and came too soon; otherwise -1
    sudden: Int32[Array, " workers"]  # results that came too soon, by the worker's own hand or by forgery
    complete: Int32[Array, " workers"]  # the other results
    bad: Int32[Array, " workers"]  # in the ledger
    bad_and_sudden: Int32[Array, " workers"]

    @classmethod
    def blank(cls, seen: Observation) -> "Notes":
        if not isinstance(seen, Observation):
            raise UsageError("these notes need the observation of Trust-v1")
        by_job, by_worker = jnp.zeros_like(seen.jobs.work), jnp.zeros_like(seen.workers.running)
        return cls(jnp.zeros_like(seen.jobs.progress), by_job, by_job - 1, *[by_worker] * 4)

    def after(self, seen: Observation) -> "Notes":
        jobs, in_review, counts = seen.jobs, seen.jobs.status == REVIEW, seen.workers.ledger
        progress = jnp.where(in_review, self.progress + jobs.speed, jobs.progress)
        soon, fresh = too_soon(seen, progress), in_review & (jobs.timer == REVIEW_STEPS)
        gone = (self.suspect >= 0) & ~in_review
        events = _Events.of(len(progress), sudden=fresh & soon, complete=fresh & ~soon, gone=gone)
        whose = jnp.where(gone, self.suspect, jobs.worker)
        new = _Events(fusion_barrier(segment_sum(events.word, whose, len(self.sudden))))
        bad = counts[:, ledger.BAD_LOW] + counts[:, ledger.BAD_HIGH]
        turn = jnp.where(self.turn > 0, self.turn, take(seen.workers.allocations, jobs.worker))
        notes = Notes(
            progress=progress,
            turn=jnp.where(jobs.status >= RUNNING, turn, 0),
            suspect=jnp.where(soon, jobs.worker, -1),
            sudden=self.sudden + new.sudden,
            complete=self.complete + new.complete,
            bad=bad,
            bad_and_sudden=self.bad_and_sudden + jnp.minimum(bad - self.bad, new.gone),
        )
        return fusion_barrier(notes)


def too_soon(seen: Observation, progress: Float32[Array, " jobs"]) -> Bool[Array, " jobs"]:
    """The jobs that are in review though their work cannot be done, and which are therefore bad."""
    return (seen.jobs.status == REVIEW) & (progress + ROUNDING < seen.jobs.work)
