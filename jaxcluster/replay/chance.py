"""How much the figures depend on the seed of the modelled faults."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxcluster.core.statistics import summarize
from jaxcluster.replay.engines import Play, Player
from jaxcluster.replay.plan import Plan
from jaxcluster.replay.schedule import Schedule

SEEDS, MOST_SEEDS = 5, 1000
FIGURES = ("mean", "p95", "faults")


def wait_figures(wait: np.ndarray) -> dict[str, float]:
    return {"mean": float(wait.mean(dtype=np.float64)), "p95": float(np.percentile(wait, 95))}


def figures(plan: Plan, schedule: Schedule) -> tuple[float, ...]:
    """The FIGURES of one seed."""
    return *wait_figures(schedule.wait[plan.counted(schedule)]).values(), schedule.faults


def by_seed(
    plan: Plan, players: Mapping[str, Player], first: Mapping[str, Sequence[Schedule]], seeds: int, play: Play
) -> dict[str, list[np.ndarray]]:
    """[seeds, FIGURES] for each policy and setting. A setting with no modelled faults has only the `first` seed."""
    rows = {name: [[figures(plan, one)] for one in own] for name, own in first.items()}
    faulty = [index for index, setting in enumerate(plan.settings) if setting.fault_multiplier]
    for later in range(1, seeds if faulty else 0):
        settings, seed = tuple(plan.settings[index] for index in faulty), (int(plan.seed) + later) % 2**32
        again = play(dataclasses.replace(plan, settings=settings, seed=seed), players, f"seed {later + 1} of {seeds}")
        for name, own in again.items():
            for index, schedule in zip(faulty, own, strict=True):
                rows[name][index].append(figures(plan, schedule))
    return {name: [np.array(one) for one in own] for name, own in rows.items()}


def intervals(rows: np.ndarray) -> dict[str, Any] | None:
    """For each figure its value by seed, and their mean with its 95% interval, which is cut off at 0."""
    if len(rows) < 2:
        return None
    found: dict[str, Any] = {name: summarize(values) for name, values in zip(FIGURES, rows.T, strict=True)}
    return {
        name: one | {"low": max(one["low"], 0.0), "by_seed": values.tolist()}
        for (name, one), values in zip(found.items(), rows.T, strict=True)
    }
