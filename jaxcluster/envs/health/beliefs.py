"""A posterior over each node's defect, from what the operator sees.

It is a mean-field filter: a job's evidence is shared among its nodes in proportion to their suspicion. It assumes the
default parameters, since the operator is not told the true ones.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float32, Int32

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics.arrays import reduce_sum
from jaxcluster.envs.health import defects, gangs
from jaxcluster.envs.health.defects import DAY
from jaxcluster.envs.health.dynamics import GANG_CRASHES, SLOWEST_PACE, fault_chance
from jaxcluster.envs.health.types import Defect, HealthParams, Observation, Order

_USUAL = HealthParams()
_LEAST = 1e-9  # of a probability, so that later evidence can still raise it
_CHANGE = 1e-4  # of a speed


class _Class(NamedTuple):
    defect: Defect
    share: float  # of the nodes with that defect
    rate: float  # of its crashes or its spoiling, in an hour
    quick: float  # the chance that a quick test sees it
    long: float


def _classes() -> list[_Class]:
    """Each defect is split by the test that first sees it, and corruption also into rare and frequent."""
    quick, long = defects.SEEN_BY[Order.QUICK_TEST], defects.SEEN_BY[Order.LONG_TEST]

    def by_stealth(defect: Defect, share: float, rate: float) -> list[_Class]:
        seen = _Class(defect, share * long[defect], rate, quick[defect] / long[defect], 1)
        return [seen, _Class(defect, share * (1 - long[defect]), rate, 0, 0)]

    slow = Defect.SLOW
    return [
        *by_stealth(Defect.LEMON, 1, defects.LEMON_CRASHES),
        _Class(slow, quick[slow], 0, 1, 1),
        _Class(slow, long[slow] - quick[slow], 0, 0, 1),
        _Class(slow, 1 - long[slow], 0, 0, 0),
        *by_stealth(Defect.CORRUPT, 0.65, 0.063 / DAY),  # the mean of those below 0.2 a day
        *by_stealth(Defect.CORRUPT, 0.35, 0.5 / DAY),
        _Class(Defect.LIAR, 1, defects.LIES, 0, 0),
    ]


_DEFECT, _SHARE, _RATE, _QUICK, _LONG = np.array(_classes(), np.float32).T[:, :, None]
_SHARES = np.array([0, _USUAL.lemon_share, _USUAL.slow_share, _USUAL.corrupt_share, _USUAL.liar_share], np.float32)
_PRIOR = _SHARE * _SHARES[_DEFECT.astype(int)]
LEMON, SLOW, LIAR = (np.equal(_DEFECT, kind).astype(np.float32) for kind in (Defect.LEMON, Defect.SLOW, Defect.LIAR))
_SPOILING = _RATE * (1 - LEMON)
_ODDS = _SPOILING * _USUAL.notice_hours
# Each of these is [classes, 1].
QUICK, LONG = _QUICK, _LONG
HARM = (
    _ODDS / (1 + _ODDS)
    + SLOW * np.float32(1 - (defects.SLOWEST + defects.LEAST_SLOW) / 2)
    + LEMON * _RATE * (_USUAL.checkpoint_hours / 2 + _USUAL.restart_hours)
)


def expected(chances: jax.Array, weights: np.ndarray) -> jax.Array:
    """For each node, the sum over the classes of their chances times these weights."""
    return sum((weight * row for weight, row in zip(weights[:, 0], chances, strict=True) if weight), jnp.float32(0))


class Beliefs(struct.PyTreeNode):
    chances: Float32[Array, "classes nodes"]
    job: Int32[Array, " nodes"]  # the gang that it last worked in
    exposure: Float32[Array, " nodes"]  # the chance that it was there when that gang was spoilt, should it be
    speed: Float32[Array, " nodes"]  # of the last job that ended around it
    gang_speed: Float32[Array, " gangs"]  # of each job when it last ran; 0 for a new one
    has_slow: Float32[Array, " gangs"]  # 1 if the job is known to hold a slow node
    trouble: Float32[Array, ""]  # alarms, slow gangs and failed tests so far, for each node of the cluster

    @classmethod
    def first(cls, seen: Observation) -> "Beliefs":
        nothing, of_gangs = jnp.zeros_like(seen.nodes.speed), jnp.zeros_like(seen.gangs.speed)
        return cls(_PRIOR + nothing, seen.nodes.gang, nothing, nothing, of_gangs, of_gangs, jnp.float32(0))

    def after(self, seen: Observation) -> "Beliefs":
        """With the evidence of the last hour."""
        nodes, chances, slots = seen.nodes, self.chances, len(self.gang_speed)
        in_gang, filler = nodes.last_gang >= 0, (nodes.last_gang < 0) & (nodes.job_size > 0)
        job = jnp.where(in_gang, nodes.last_gang, self.job)
        kept = jnp.where(job == self.job, self.exposure, 0)
        exposure = kept + jnp.where(gangs.of_own(seen.gangs.speed, job) > 0, in_gang - kept, 0) / _USUAL.notice_hours
        unexplained = fault_chance(nodes.hours_since_repair, 1) * (1 - _USUAL.attribution)
        own = [
            expected(chances, _SPOILING) * exposure,
            (expected(chances, LEMON * _RATE) + unexplained + GANG_CRASHES) * in_gang,
            expected(chances, SLOW) * in_gang,
            in_gang & (jnp.abs(nodes.speed - self.speed) < _CHANGE),
        ]
        job, exposure, own = fusion_barrier((job, exposure, jnp.stack(own, dtype=jnp.float32)))
        spoiling, crashing, slowing, repeats = fusion_barrier(gangs.total(own, job, slots))

        speed, before = seen.gangs.speed, self.gang_speed
        rose, fell = (before > 0) & (speed > before + _CHANGE), speed < before - _CHANGE
        has_slow = (speed < SLOWEST_PACE) | fell | jnp.where(before > 0, (self.has_slow > 0) & ~rose, repeats > 0)
        has_slow = jnp.where(speed > 0, has_slow & (speed < 1), self.has_slow > 0)
        for_slow = jnp.where(has_slow, jnp.maximum(1 / (slowing + _LEAST), 1), jnp.where(rose, 0.1, speed < 1))

        # An alarm points at the nodes that were there some time before it. A job that ends was not spoilt.
        alarm, ended = (gangs.of_own(flags, job, False) for flags in (seen.gangs.alarm, seen.gangs.ended))
        quiet = jnp.where(gangs.of_own(speed, job) > 0, exposure * jnp.where(ended, _USUAL.notice_hours, 1), 0)
        others = gangs.of_own(spoiling, job) - own[0] + _LEAST
        other_crashes = jnp.where(in_gang, gangs.of_own(crashing, job) - own[1] + GANG_CRASHES, 0) + unexplained
        on_spoiling = jnp.where(alarm, exposure / jnp.maximum(others, _LEAST), -quiet)
        alone = jnp.where(filler, jnp.where(nodes.alarm, 1 / _LEAST, -1), 0)
        on_crashing = jnp.where(nodes.crashed, 1 / other_crashes, -1.0 * (nodes.job_size > 0))
        on_slow = jnp.where(in_gang, gangs.of_own(for_slow, job) - 1, 0)
        on_test = jnp.where(nodes.test_failed, 1 / _USUAL.false_alarm_probability, -1.0 * (nodes.test_ended > 0))
        evidence = fusion_barrier((on_spoiling, alone, on_crashing, on_slow, on_test))
        on_spoiling, alone, on_crashing, on_slow, on_test = evidence

        likelihood = 1 + _SPOILING * (on_spoiling + (1 - LIAR) * alone) + LEMON * _RATE * on_crashing + SLOW * on_slow
        likelihood *= 1 + on_test * jnp.where(nodes.test_ended == Order.LONG_TEST, LONG, QUICK)
        weighted, every = fusion_barrier(chances * jnp.maximum(likelihood, 0)), np.ones_like(_PRIOR)
        sound = jnp.maximum(1 - expected(chances, every), 1e-4)
        scale = jnp.where(nodes.repaired, 1 - _USUAL.cure_probability, 1) / (sound + expected(weighted, every))
        onset = _PRIOR / (DAY * _USUAL.onset_days)

        news = reduce_sum((seen.gangs.alarm | (has_slow & (self.has_slow == 0))).astype(jnp.float32))
        news += reduce_sum((nodes.test_failed | (filler & nodes.alarm)).astype(jnp.float32))
        return Beliefs(
            chances=jnp.where(seen.hour > 0, weighted * fusion_barrier(scale) + onset, chances),
            job=job,
            exposure=jnp.where(alarm | ended, 0, exposure),
            speed=jnp.where(ended & in_gang, nodes.speed, self.speed),
            gang_speed=jnp.where(seen.gangs.ended, 0, jnp.where(speed > 0, speed, before)),
            has_slow=(has_slow & ~seen.gangs.ended).astype(jnp.float32),
            trouble=self.trouble + news / len(job),
        )
