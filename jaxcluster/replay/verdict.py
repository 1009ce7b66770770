"""How near the simulated waits come to the recorded ones, on the real cluster."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxcluster.envs.queue import baselines
from jaxcluster.envs.queue.types import PARTS, QueueParams
from jaxcluster.replay.chance import wait_figures
from jaxcluster.replay.engines import Play, Player, is_built_in
from jaxcluster.replay.plan import Plan
from jaxcluster.replay.schedule import Schedule
from jaxcluster.replay.site import Site

# The largest relative errors of a grade, and its least correlation.
CLOSE = {"mean": 0.2, "p95": 0.3, "correlation": 0.8}
_GRADES = {"close": CLOSE, "rough": {"mean": 0.5, "p95": 0.6, "correlation": 0.5}}
_MOST_LEFT_OUT = 0.2  # of the jobs
_HARDLY = 10  # seconds of mean wait, below which a log shows the scheduler's lag and not its queue


def _compared(wait: np.ndarray, recorded: np.ndarray) -> dict[str, Any]:
    ours, theirs = wait_figures(wait), wait_figures(recorded)
    errors = {f"{name}_error": ours[name] / theirs[name] - 1 if theirs[name] else None for name in ours}
    varies = np.ptp(wait) > 0 and np.ptp(recorded) > 0
    correlation = float(np.corrcoef(wait, recorded)[0, 1]) if varies else None
    return {
        "jobs": len(wait),
        **ours,
        **{f"recorded_{name}": value for name, value in theirs.items()},
        **errors,
        "correlation": correlation,
    }


def _misses(one: Mapping[str, Any]) -> tuple[float, float, float]:
    """The relative errors, against a second if the recorded wait is less, and the correlation's shortfall."""
    mean, p95 = (abs(one[x] - one[f"recorded_{x}"]) / max(one[f"recorded_{x}"], 1) for x in ("mean", "p95"))
    return mean, p95, 1 - (one["correlation"] or 0)


def _lacks_many(one: Mapping[str, Any]) -> bool:
    """Jobs that ran in the log, and that the policy can never start, show that its rules are not the real ones."""
    return bool(one["left_out"] > _MOST_LEFT_OUT * (one["left_out"] + one["jobs"]))


def _grade(one: Mapping[str, Any]) -> str:
    if _lacks_many(one):
        return "far"
    if max(one["mean"], one["recorded_mean"]) < _HARDLY:
        return "untested"
    mean, p95, shortfall = _misses(one)
    for grade, bounds in _GRADES.items():
        if mean <= bounds["mean"] and p95 <= bounds["p95"] and 1 - shortfall >= bounds["correlation"]:
            return grade
    return "far"


def of(
    plan: Plan, site: Site, players: Mapping[str, Player], schedules: Mapping[str, Sequence[Schedule]], play: Play
) -> dict[str, Any] | None:
    """Over the policies that a real scheduler might follow; `easy` stands in if none is played."""
    source, recorded = plan.source, plan.source.trace.wait
    fit = [source.in_partition(name) & (source.jobs.size <= gpus * PARTS) for name, gpus in site.real.gpus.items()]
    comparable = np.any(fit, 0) & ~np.isnan(recorded)
    if not comparable.any():
        return None
    rivals = {name: one for name, one in players.items() if is_built_in(one) and type(one) is not baselines.Random}
    if rivals and site.real in plan.settings and plan.outages is None and not plan.params.checkpoint_cost:
        played = {name: schedules[name][plan.settings.index(site.real)] for name in rivals}
    else:
        changes: dict[str, Any] = {"outages": None, "trained_on": None, "commit": plan.commit and bool(rivals)}
        as_it_was = dataclasses.replace(plan, settings=(site.real,), params=QueueParams(), **changes)
        again = play(as_it_was, rivals or {"easy": baselines.Easy()}, "the real cluster")
        played = {name: own[0] for name, own in again.items()}

    policies = {
        name: _compared(schedule.wait[jobs], recorded[jobs]) | {"left_out": int((comparable & ~jobs).sum())}
        for name, schedule in played.items()
        if (jobs := schedule.simulated & ~np.isnan(recorded)).any()
    }
    if not policies:
        return None
    nearest = min(policies, key=lambda name: (_lacks_many(policies[name]), sum(_misses(policies[name]))))
    return {
        "gpus": sum(site.real.gpus.values()),
        "known_from": site.known_from,
        "nearest": nearest,
        "grade": _grade(policies[nearest]),
        "policies": policies,
    }
