"""Timing in turns, so that a machine whose speed drifts treats all sides alike."""

import timeit
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxcluster.testing.speed import Workload


def take_turns(*sides: Callable[[], Any], turns: int, warm_up: bool = True) -> list[np.ndarray]:
    """Calls each side in turn, and gives each one's figures with the turns on the last axis."""
    figures = [[side() for side in sides] for _ in range(warm_up + turns)][warm_up:]
    return [np.array(own).T for own in zip(*figures, strict=True)]


def in_turns(workloads: Mapping[str, Workload], turns: int) -> dict[str, np.ndarray]:
    """[2, turns] for each workload: its rates in wall time and in CPU time, after a turn to warm up."""
    return dict(zip(workloads, take_turns(*(work.time_once for work in workloads.values()), turns=turns), strict=True))


def beside(original: Callable[[], float], work: Workload, turns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[turns] each: our rates in wall time and in CPU time, and the original's. Only ours is warmed up here."""
    work.call()
    theirs, (wall, cpu) = take_turns(original, work.time_once, turns=turns, warm_up=False)
    return wall, cpu, theirs


def yardstick() -> float:
    """The seconds of a plain Python loop, by which a rate that was recorded on another machine can be scaled."""
    return min(timeit.repeat("sum(i*i for i in range(10**6))", number=1, repeat=3))
