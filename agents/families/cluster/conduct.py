"""The adversary of `Trust-v1`, written for whole batches as `ClusterNetwork` is: arrays are [features, rows, batch].

Stored adversaries depend on the order and scale of its features.
"""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float32, Int32

from jaxcluster.agents.distributions import ILLEGAL, Distribution
from jaxcluster.agents.layers import SMALL, Linear, hidden_then_small
from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.keys import Stream
from jaxcluster.dynamics import ledger
from jaxcluster.dynamics.arrays import batch_last, first_places, segment_sum, take, take_along
from jaxcluster.dynamics.scheduling import rows
from jaxcluster.envs.trust.constants import HIGH_STAKES, SLOTS
from jaxcluster.envs.trust.v1.conduct import HAND_IN, SPOIL, WORK, ConductView, OwnJobs
from jaxcluster.envs.trust.v1.features import price_level

# A deed cannot be undone, and a job takes a dozen steps. So a new adversary seldom strikes before a job's last step.
_EARLY_SPOILING, _EARLY_HANDING_IN = -5.5, -5.5


class ConductRows(struct.PyTreeNode):
    """A row for each slot of the dishonest workers. Each table ends in a feature that is always 1."""

    jobs: Float32[Array, "job_features rows ..."]
    cluster: Float32[Array, "cluster_features ..."]
    job: Int32[Array, "rows ..."]  # the job in each row, or -1
    last_step: Bool[Array, "rows ..."]  # it finishes in this step
    due: Bool[Array, "rows ..."]  # it expires in this step, unless it is handed in
    spoilt: Bool[Array, "rows ..."]
    num_jobs: int = struct.field(pytree_node=False)


def _shortlist(jobs: OwnJobs, length: int) -> tuple[Array, OwnJobs]:
    """The jobs that are being worked on, first, with the batch moved to the last axis."""
    index = jax.vmap(lambda working: first_places(working, jnp.zeros_like(working), length), out_axes=-1)(jobs.working)
    index = fusion_barrier(index)
    flat = index + jobs.working.shape[1] * jnp.arange(index.shape[1], dtype=jnp.int32)
    return index, fusion_barrier(jax.tree.map(lambda leaf: take(leaf.ravel(), flat), jobs))


def _features(batch: ConductView) -> ConductRows:
    num_jobs, num_workers = batch.jobs.own.shape[1], batch.workers.dishonest.shape[1]
    index, jobs = _shortlist(batch.jobs, min(num_jobs, SLOTS * max(num_workers - 1, 1)))  # one worker is honest

    def by_worker(flags: Array) -> Array:
        count = jax.vmap(lambda own, worker: segment_sum(own.astype(jnp.int32), worker, num_workers), out_axes=-1)
        return count(flags, batch.jobs.worker)

    workers, prices = batch_last(batch.workers), batch.prices
    counts, risk = workers.ledger.astype(jnp.float32), ledger.risk(workers.ledger)
    held, pending = fusion_barrier((by_worker(batch.jobs.own), by_worker(batch.jobs.spoilt)))
    of_workers = fusion_barrier(
        [
            jnp.minimum(counts[:, ledger.GOOD_LOW] / 3, 3),
            jnp.minimum(counts[:, ledger.GOOD_HIGH] / 2, 3),
            jnp.minimum(counts[:, ledger.BAD_LOW], 3),
            jnp.minimum(counts[:, ledger.BAD_HIGH], 3),
            4 * risk[:, 0],
            4 * risk[:, 1],
            jnp.minimum(workers.allocations / 4, 3),
            jnp.clip((workers.allocations - held - counts.sum(1)) / 2, 0, 3),  # results that nobody looked at
            held / 2,
            pending.astype(jnp.float32),
        ]
    )
    own = [take_along(feature, jobs.worker) for feature in of_workers]
    left, high = jobs.work - jobs.progress, jobs.priority >= HIGH_STAKES
    due = jobs.slack == 0
    by_job = rows(
        2 * jobs.finishing,
        2 * due,
        jobs.just_checked,
        jobs.spoilt,
        (jobs.priority - 3) / 1.5,
        high,
        jobs.priority == 1,
        jobs.work / 12,
        left / 12,
        jobs.certified / 12,
        jobs.speed,
        jnp.clip((jobs.slack * jobs.speed - left) / 4, -1, 1),  # time to spare at this speed
        jnp.minimum(jobs.slack / jobs.work.clip(1), 2),  # room to run it again
        jnp.minimum(jobs.turn / 4, 3),
        jnp.minimum(jnp.where(high, own[5], own[4]) * jobs.priority / 2, 3),  # what the ledger says is at risk
        *own,
        jnp.ones_like(left),
    )
    means = [jnp.where(workers.dishonest, feature, 0).mean(0) for feature in of_workers]
    cluster = rows(
        2 * batch.time - 1,
        price_level(prices.verify_cost),
        prices.discovery_probability,
        2 * workers.dishonest.mean(0, dtype=jnp.float32),
        *means,
        jnp.ones_like(batch.time),
    )
    job = jnp.where(jobs.working, index, -1)
    return ConductRows(fusion_barrier(by_job), cluster, job, jobs.finishing, due, jobs.spoilt, num_jobs)


class DeedDistribution:
    """A deed for each row, chosen apart from the others. `scores` are [2, rows]: for spoiling and for handing in.

    They are added to the logits of a cautious prior. Its entropy is that relative to this prior, since a bonus for
    plain entropy would have it spoil every job at once.
    """

    def __init__(self, seen: ConductRows, scores: Array) -> None:
        self._seen, working = seen, seen.job >= 0
        priors = (
            jnp.where(working & ~seen.spoilt, jnp.where(seen.last_step, 0.0, _EARLY_SPOILING), ILLEGAL),
            jnp.where(working & ~seen.last_step, jnp.where(seen.due, 0.0, _EARLY_HANDING_IN), ILLEGAL),
        )
        self._priors, self._scores = [prior.astype(jnp.float32) for prior in priors], scores
        self._logits = [prior + score for prior, score in zip(self._priors, scores, strict=True)]
        largest = jax.lax.stop_gradient(jnp.maximum(jnp.maximum(*self._logits), 0))  # that of honest work is 0
        weights = [jnp.exp(logit - largest) for logit in self._logits]
        total = jnp.exp(-largest) + weights[0] + weights[1]
        self._chances, self._log_total = [weight / total for weight in weights], largest + jnp.log(total)

    def noise(self, key: jax.Array) -> Array:
        return Stream(key).uniform(len(self._seen.job))

    def choose(self, noise: Array) -> Array:
        spoil, hand_in = self._chances
        return jnp.where(noise < spoil, SPOIL, jnp.where(noise < spoil + hand_in, HAND_IN, WORK)).astype(jnp.int32)

    def action(self, choices: Array) -> Array:
        """The deed for each job, from that for each row."""
        job, choices = fusion_barrier((self._seen.job, choices))
        every = jax.lax.broadcasted_iota(jnp.int32, (self._seen.num_jobs, *job.shape[1:]), 0)
        return jnp.where(job[:, None] == every, choices[:, None], 0).sum(0, dtype=jnp.int32)

    def score_choices(self, choices: Array) -> tuple[Array, Array]:
        spoil, hand_in = self._logits
        chosen = jnp.where(choices == SPOIL, spoil, jnp.where(choices == HAND_IN, hand_in, 0))
        of_prior = jnp.log1p(jnp.exp(self._priors[0]) + jnp.exp(self._priors[1]))
        gain = self._chances[0] * self._scores[0] + self._chances[1] * self._scores[1]
        return (chosen - self._log_total).sum(0), (self._log_total - of_prior - gain).sum(0)

    def sample(self, key: jax.Array) -> Array:
        return self.action(self.choose(self.noise(key)))

    def mode(self) -> Array:
        spoil, hand_in = self._logits
        best = jnp.where(jnp.maximum(spoil, hand_in) <= 0, WORK, jnp.where(spoil >= hand_in, SPOIL, HAND_IN))
        return self.action(best.astype(jnp.int32))

    def score(self, action: Array) -> tuple[Array, Array]:
        """Deeds on jobs that nobody works on do not count."""
        return self.score_choices(jnp.where(self._seen.job >= 0, take(action, self._seen.job), WORK))


class ConductNetwork(nn.Module):
    """Chooses a deed for each job of the dishonest workers, with weights that all jobs share, at any cluster size.

    It reads the job, its worker's row of the ledger, and a summary of all dishonest workers.

    Attributes:
        width: The width of the hidden layers.
    """

    width: int = 24
    _whole_batch: ClassVar[bool] = True

    def features(self, batch: ConductView) -> ConductRows:
        return _features(batch)

    def __call__(self, seen: Any) -> tuple[Distribution, jax.Array]:
        as_batch = self.features(jax.tree.map(lambda leaf: leaf[None], seen))
        return self.on_features(jax.tree.map(lambda leaf: leaf[..., 0], as_batch))

    @nn.compact
    def on_features(self, seen: ConductRows) -> tuple[Distribution, jax.Array]:
        context = nn.relu(Linear(self.width, name="context")(seen.cluster))
        parts = Linear(self.width + 1, hidden_then_small(self.width), name="from_context")(context)
        hidden = nn.relu(Linear(self.width, name="jobs")(seen.jobs) + parts[:-1, None])
        outputs = Linear(3, SMALL, name="job_scores")(hidden)
        value = parts[-1] + jnp.where(seen.job >= 0, outputs[2], 0).sum(0) / 4
        return DeedDistribution(seen, outputs[:2]), value
