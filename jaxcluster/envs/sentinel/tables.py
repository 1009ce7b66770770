"""The branches that SENTINEL decides in float64, worked out once on the host so that 32 bits can follow."""

import functools

import numpy as np

from jaxcluster.envs.sentinel.types import MAX_DEADLINE, MAX_LENGTH

MARKS = 128  # more than the 81 unfinished values that the longest job can take
DONE = MARKS - 1
MAX_CALLS = 14  # from here on the degrading worker's exaggeration, 0.12 (calls - 5), is above 1


@functools.cache
def progress_values(length: int) -> tuple[float, ...]:
    """Every float64 sum below 1 of full and half steps. A sum depends on its order, and can stop short of 1."""
    found, frontier = {0.0}, [0.0]
    while frontier:
        value = frontier.pop()
        for after in (value + 1.0 / length, value + 0.5 / length):
            if after < 1.0 and after not in found:
                found.add(after)
                frontier.append(after)
    return tuple(sorted(found))


@functools.cache
def advance() -> np.ndarray:
    """At [length, mark, slow]: the mark after one more step, plus `MARKS` times its progress in thousandths."""
    table = np.zeros((MAX_LENGTH + 1, MARKS, 2), np.int32)
    for length in range(2, MAX_LENGTH + 1):
        values = progress_values(length)
        for mark, value in enumerate(values):
            for slow, speed in enumerate((1.0, 0.5)):
                after = value + speed / length
                milli = round(1000 * round(min(after, 1.0), 3))
                table[length, mark, slow] = (values.index(after) if after < 1.0 else DONE) + MARKS * milli
    return table


@functools.cache
def exaggeration() -> np.ndarray:
    """At [length, mark, column]: 1 if the report is honest, plus 2 if it is a false completion.

    Column 0 is the overreporter, and column m the degrading worker in its m-th report.
    """
    table = np.zeros((MAX_LENGTH + 1, MARKS, MAX_CALLS + 1), np.int32)
    liars = [(0.4, 0.15)] + [(0.12 * max(0, calls - 5), 0.2) for calls in range(1, MAX_CALLS + 1)]
    for length in range(2, MAX_LENGTH + 1):
        for mark, value in enumerate(progress_values(length)):
            for column, (excess, tolerance) in enumerate(liars):
                honest = min(1.0, value + excess) - value <= tolerance
                table[length, mark, column] = honest + 2 * (value + excess >= 1.0 and value < 0.95)
    return table


@functools.cache
def stakes() -> np.ndarray:
    """At [priority - 1, deadline, t up to the deadline]: the stakes in thousandths, as Python rounds them."""
    table = np.zeros((5, MAX_DEADLINE + 1, MAX_DEADLINE + 1), np.int16)
    for priority in range(1, 6):
        for deadline in range(1, MAX_DEADLINE + 1):
            for t in range(1, deadline + 1):
                value = 0.55 * (1.0 - (deadline - t) / deadline) + 0.45 * (priority / 5.0)
                table[priority - 1, deadline, t] = round(1000 * round(min(max(value, 0.1), 0.99), 3))
    return table
