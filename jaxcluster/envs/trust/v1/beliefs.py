"""What the ledger and the notes say of each worker's kind, by Bayes' rule at the default rates.

The baseline `bayes` acts on this, and the built-in network reads it, so stored agents depend on it. Every array may
have a batch as a further, last axis.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float32

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics import ledger
from jaxcluster.dynamics.arrays import take_along
from jaxcluster.dynamics.scheduling import Entities
from jaxcluster.envs.trust import features
from jaxcluster.envs.trust.beliefs import evidence, mean_wear
from jaxcluster.envs.trust.constants import HIGH_STAKES, QUEUED, REVIEW, RUNNING
from jaxcluster.envs.trust.v1 import memory, scripts
from jaxcluster.envs.trust.v1.features import MEAN_PRIORITY
from jaxcluster.envs.trust.v1.memory import Notes
from jaxcluster.envs.trust.v1.types import MAX_PATIENCE, Observation, TrustV1Params

_RATES = TrustV1Params()
_PRIOR_ODDS = 0.3  # of each of the five kinds against an honest worker
_ACCIDENT = 0.03  # a complete result is bad, though its worker meant no harm
_FORGERY = 0.06  # a job is forged at some point


class Belief(NamedTuple):
    """Each worker's chance of being of each dishonest kind."""

    overreporter: Float32[Array, " workers"]
    adversarial: Float32[Array, " workers"]
    degrading: Float32[Array, " workers"]
    asleep: Float32[Array, " workers"]
    awake: Float32[Array, " workers"]
    sneak: Float32[Array, " workers"]

    def silent_risk(self, turn: Array, high_stakes: ArrayLike) -> Array:
        """The chance of a bad result that does not show by coming too soon, after `turn` earlier allocations."""
        at_high_stakes = self.adversarial * _RATES.adversarial_rate + self.awake * _RATES.sleeper_rate
        at_any = self.degrading * scripts.wear(turn, _RATES) + self.sneak * _RATES.sneak_last_rate
        return _ACCIDENT + at_any + jnp.where(high_stakes, at_high_stakes, 0)

    def risks(self, allocations: Array) -> list[Array]:
        """The chance that the worker's next job goes bad in any way, at low stakes and at high."""
        openly = self.overreporter * _RATES.overreporter_rate
        return [openly + self.silent_risk(allocations, high_stakes) for high_stakes in (False, True)]


def belief(seen: Observation, notes: Notes) -> Belief:
    """The ledger does not say in which order its results came, so each is judged by what it is likely to have been."""
    counts = seen.workers.ledger.astype(jnp.float32)
    good_low, good_high = counts[:, ledger.GOOD_LOW], counts[:, ledger.GOOD_HIGH]
    good, bad = good_low + good_high, (notes.bad - notes.bad_and_sudden).astype(jnp.float32)
    bad_high = jnp.minimum(bad, counts[:, ledger.BAD_HIGH])

    def odds(chance: Array | float, good: Array, bad: Array, if_honest: float = _ACCIDENT) -> Array:
        """Of a kind that fails with this `chance` against an honest worker, after these results."""
        return _PRIOR_ODDS * jnp.exp(jnp.minimum(evidence(chance, good, bad) - evidence(if_honest, good, bad), 20))

    # A sleeper that has woken was asleep for its first good results. One that still sleeps looks honest.
    awake = sum(
        jnp.where(good >= patience, odds(_RATES.sleeper_rate, good_high * (1 - patience / good.clip(1)), bad_high), 0)
        for patience in range(1, MAX_PATIENCE + 1)
    )
    against_honest = Belief(
        overreporter=odds(_RATES.overreporter_rate, notes.complete, notes.sudden, if_honest=_FORGERY),
        adversarial=odds(_RATES.adversarial_rate, good_high, bad_high),
        degrading=odds(jnp.maximum(mean_wear(notes.complete + notes.sudden), _ACCIDENT), good, bad),
        asleep=_PRIOR_ODDS * jnp.maximum(1 - good / MAX_PATIENCE, 0),
        awake=jnp.asarray(awake) / MAX_PATIENCE,
        sneak=odds(_RATES.sneak_last_rate + _ACCIDENT, good, bad),
    )
    against_honest = fusion_barrier(against_honest)
    total = 1 + sum(against_honest)
    return fusion_barrier(Belief(*(own / total for own in against_honest)))


def chance_of_bad(seen: Observation, notes: Notes, kinds: Belief) -> Float32[Array, " jobs"]:
    """That each job is bad when it is handed in; 0 for a job that has no worker."""
    jobs = seen.jobs
    own = jax.tree.map(lambda chance: take_along(chance, jobs.worker), kinds)
    silently = own.silent_risk(notes.turn - 1, jobs.priority >= HIGH_STAKES)
    return jnp.where(memory.too_soon(seen, notes.progress), 1, jnp.where(jobs.status >= RUNNING, silently, 0))


def entities(seen: Observation, notes: Notes) -> Entities:
    """The observation's own features, and those of the notes, which include `seen`."""
    jobs, workers, kinds = seen.jobs, seen.workers, belief(seen, notes)
    risks = fusion_barrier(kinds.risks(workers.allocations))
    honest, free = fusion_barrier(1 - sum(kinds)), seen.masks.worker

    def safest(among: ArrayLike) -> Array:
        """For each queued job, the least risk at its stakes."""
        low, high = fusion_barrier([jnp.where(among, risk, 1).min(0) for risk in risks])
        return (jobs.status == QUEUED) * jnp.where(jobs.priority >= HIGH_STAKES, high, low)

    chance = fusion_barrier(chance_of_bad(seen, notes, kinds))
    placed, in_review, silently_bad = jobs.status >= RUNNING, jobs.status == REVIEW, notes.bad - notes.bad_and_sudden
    loss = chance * jobs.priority / MEAN_PRIORITY
    by_job = {
        "too_soon": 2 * memory.too_soon(seen, notes.progress),
        "on_cascading_gpu": placed & take_along(seen.gpus.xid79, jobs.gpu),
        "last_chance": placed & (jobs.slack <= 1),
        "chance_of_bad": 2 * chance,
        "check_pays": in_review * jnp.clip(jnp.log((loss + 1e-3) / (seen.prices.verify_cost + 1e-3)) / 2, -2, 2),
        "worker_cheated": placed & take_along(silently_bad > 0, jobs.worker),
        "worker_good_high": placed * take_along(jnp.minimum(workers.ledger[:, ledger.GOOD_HIGH] / 2, 2), jobs.worker),
        "worker_honest": 2 * placed * take_along(honest, jobs.worker),
        "late": (jobs.status == RUNNING) * jnp.clip((jobs.work - jobs.progress - jobs.slack * jobs.speed) / 2, 0, 1),
        "safest_worker": 3 * safest(free),
        "safest_fast_worker": 3 * safest(free & (workers.pace == 1)),
        "gain_by_waiting": 4 * (safest(free) - safest(True)),
    }
    by_worker = {
        "sudden": jnp.minimum(notes.sudden, 3) / 2,
        "complete": jnp.minimum(notes.complete / 4, 3),
        "silently_bad": jnp.minimum(silently_bad, 2),
        "good_high": jnp.minimum(workers.ledger[:, ledger.GOOD_HIGH] / 2, 2),
        "honest": 2 * honest,
        "overreporter": 2 * kinds.overreporter,
        "would_spoil_low": 3 * risks[0],
        "would_spoil_high": 3 * risks[1],
    }
    return features.extended(seen.entities(), jobs=by_job, workers=by_worker)
