"""What the ledger and the notes say of each worker's kind, by Bayes' rule. Stored agents depend on these features.

Every array may have a batch as a further, last axis.
"""

import math

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics import ledger, scheduling
from jaxcluster.dynamics.arrays import take_along
from jaxcluster.dynamics.scheduling import Entities, rows
from jaxcluster.envs.trust import features, memory
from jaxcluster.envs.trust.constants import HIGH_STAKES, QUEUED, ROUNDING, RUNNING
from jaxcluster.envs.trust.dynamics import EARLY_SHARE, chance_of_bad
from jaxcluster.envs.trust.types import Observation

_PRIOR_HONEST, _PRIOR_LIAR = 0.3, 0.2  # of a worker at full speed, and of each kind of liar, at the default rates
_ACCIDENT = 0.04  # a bad result that is not its worker's doing, and that the notes do not explain
_MISTAKEN = 0.006  # an attack forges a result just as an overreporter would hand it in
_OF_WORKERS = ("overreporter", "adversarial", "degrading", "would_spoil_low", "would_spoil_high")


def _chance(kind: int, allocations: jax.Array | int = 0, high_stakes: bool = True) -> jax.Array:
    return chance_of_bad(jnp.int32(kind), jnp.asarray(allocations, jnp.int32), jnp.bool_(high_stakes))


def evidence(chance: jax.Array | float, good: jax.Array, bad: jax.Array) -> jax.Array:
    """The log-likelihood of so many good and bad results, if each is bad with this `chance`."""
    return good * jnp.log1p(-chance) + bad * jnp.log(chance)


def mean_wear(allocations: jax.Array) -> jax.Array:
    """A degrading worker's mean chance of spoiling a job, over its first `allocations`."""
    worn = jnp.maximum(allocations - 2, 0).astype(jnp.float32)
    return jnp.where(worn < 5, 0.1 * worn * (worn - 1), 0.9 * worn - 2.5) / jnp.maximum(allocations, 1)


def _kinds(seen: Observation, notes: memory.Notes) -> list[jax.Array]:
    """Each worker's chances of being an overreporter, adversarial and degrading.

    The ledger does not say which allocation a result came from, so a degrading worker is judged by its mean wear.
    """
    workers, counts = seen.workers, seen.workers.ledger.astype(jnp.float32)
    good_low, good_high = counts[:, ledger.GOOD_LOW], counts[:, ledger.GOOD_HIGH]
    bad = jnp.maximum(counts[:, ledger.BAD_LOW] + counts[:, ledger.BAD_HIGH] - notes.hasty - notes.forged, 0)
    bad_high = jnp.minimum(bad, counts[:, ledger.BAD_HIGH])

    wear = mean_wear(workers.allocations)
    honest = evidence(_ACCIDENT, good_low + good_high, bad)
    # A job that was checked and then ran to its end is in both counts.
    sound = jnp.maximum(good_low + good_high, notes.thorough)
    overreports = evidence(_chance(scheduling.OVERREPORTER), sound, bad + notes.hasty) - notes.hasty * math.log(
        _MISTAKEN
    )
    adversarial = evidence(_ACCIDENT, good_low, bad - bad_high) + evidence(
        _chance(scheduling.ADVERSARIAL), good_high, bad_high
    )
    degrading = evidence(jnp.maximum(wear, _ACCIDENT), good_low + good_high, bad)
    odds = [_PRIOR_LIAR * jnp.exp(jnp.minimum(log - honest, 20)) for log in (overreports, adversarial, degrading)]
    return [jnp.where(workers.pace < 1, 0, own / (_PRIOR_HONEST + sum(odds))) for own in odds]


def entities(seen: Observation, notes: memory.Notes) -> Entities:
    """`memory.entities`, with the chances that each job is spoilt and that each worker would spoil one."""
    noted, jobs, kinds = memory.entities(seen, notes), seen.jobs, fusion_barrier(_kinds(seen, notes))
    by_wear = kinds[2] * _chance(scheduling.DEGRADING, seen.workers.allocations)
    by_stakes = fusion_barrier([by_wear, by_wear + kinds[1] * _chance(scheduling.ADVERSARIAL)])
    safest = fusion_barrier([jnp.where(seen.masks.worker, own + kinds[0] / 4, 1).min(0) for own in by_stakes])

    overreporter, adversarial, degrading = (take_along(own, jobs.worker) for own in kinds)
    high, unchecked = jobs.priority >= HIGH_STAKES, (jobs.status >= RUNNING) & ~jobs.checked
    silently = high * adversarial * _chance(scheduling.ADVERSARIAL) + degrading * _chance(
        scheduling.DEGRADING, notes.turn - 1
    )
    by_job = {
        "spoilt_silently": 3 * unchecked * silently,
        "expected_loss": unchecked * silently * jobs.priority,
        "may_be_overreported": 2 * unchecked * overreporter * (notes.progress + ROUNDING < EARLY_SHARE * jobs.work),
        "check_would_teach": 2 * unchecked * jnp.where(high, adversarial * (1 - adversarial), 0),
        "safest_worker": 3 * (jobs.status == QUEUED) * jnp.where(high, safest[1], safest[0]),
    }
    by_worker = 2 * rows(*kinds, *by_stakes)
    names = noted.names._replace(workers=(*noted.names.workers, *_OF_WORKERS))
    noted = noted.replace(workers=jnp.concatenate([noted.workers, by_worker]), names=names, owner=None)
    return features.extended(noted, jobs=by_job)
