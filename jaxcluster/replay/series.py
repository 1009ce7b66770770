"""A replay's curves, with as many points for a long trace as for a short one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxcluster.envs.queue.types import PARTS
from jaxcluster.replay.plan import Plan
from jaxcluster.replay.schedule import Schedule

QUANTILES, PERIODS = 201, 100


def _quantiles(waits: np.ndarray) -> list[float] | None:
    shares = np.linspace(0, 1, QUANTILES)
    return np.quantile(waits, shares, method="inverted_cdf").tolist() if len(waits) else None


def _seconds_before(edges: np.ndarray, times: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """At each edge, what the rates that began at these times have added up to."""
    period = np.searchsorted(edges, times)
    rate, offset = (np.bincount(period, weights, len(edges)).cumsum() for weights in (rates, rates * times))
    return rate * edges - offset


def _utilization(edges: np.ndarray, start: np.ndarray, end: np.ndarray, share_seconds: np.ndarray) -> list[float]:
    """A job that was restarted has its use spread evenly from its first start to its end."""
    rates = share_seconds / np.maximum(end - start, 1)
    used = _seconds_before(edges, start, rates) - _seconds_before(edges, end, rates)
    return (np.diff(used) / np.diff(edges)).clip(0).round(4).tolist()


def of(plan: Plan, schedules: Mapping[str, Sequence[Schedule]]) -> list[dict[str, Any]]:
    """An entry for each setting."""
    entries, recorded = [], plan.source.trace.wait
    for index, setting in enumerate(plan.settings):
        played = {name: own[index] for name, own in schedules.items()}
        simulated, submit = np.any([one.simulated for one in played.values()], 0), plan.submit(setting).astype(np.int64)
        ends = {name: submit + one.wait + one.held for name, one in played.items()}
        span = max(1, *(int(end[simulated].max()) for end in ends.values()))
        edges, share = np.linspace(0, span, PERIODS + 1), plan.source.jobs.size / (sum(setting.gpus.values()) * PARTS)
        curves = {
            name: {
                "wait": _quantiles(one.wait[plan.counted(one)]),
                "utilization": _utilization(edges, one.start[ran], ends[name][ran], (share * one.held)[ran]),
            }
            for name, one in played.items()
            for ran in [one.start >= 0]
        }
        known = _quantiles(recorded[simulated & plan.scored & ~np.isnan(recorded)])
        entries.append({"span": span, "policies": curves, "recorded_wait": known})
    return entries
