"""Finding the oldest waiting job whose estimate is short enough, without passing over the others."""

import bisect

import numpy as np

from jaxcluster.envs.queue.types import LONGEST

_ABSENT = LONGEST + 1
_FEWEST_LEAVES = 16


class FirstFit:
    """A tree whose leaves are jobs in order of their rows. Each branch holds the least estimate below it.

    It is built again when its leaves run out, so its depth follows the backlog and not the trace's length.
    """

    def __init__(self) -> None:
        self._build(np.zeros(0, int), np.zeros(0, int))

    def _build(self, rows: np.ndarray, estimates: np.ndarray) -> None:
        self._leaves = leaves = max(2 << len(rows).bit_length(), _FEWEST_LEAVES)
        levels = [np.append(estimates, np.full(leaves - len(rows), _ABSENT))]
        while len(levels[-1]) > 1:
            levels.append(np.minimum(levels[-1][::2], levels[-1][1::2]))
        self._rows: list[int] = rows.tolist()
        self._least: list[int] = np.concatenate([[_ABSENT], *reversed(levels)]).tolist()  # the root is at 1

    def _build_with(self, row: int, estimate: int) -> None:
        rows = np.array([*self._rows, row])
        estimates = np.array([*self._least[self._leaves : self._leaves + len(self._rows)], estimate])
        order = np.argsort(rows, kind="stable")
        waiting = order[estimates[order] != _ABSENT]
        self._build(rows[waiting], estimates[waiting])

    def add(self, row: int, estimate: int) -> None:
        rows, least = self._rows, self._least
        if len(rows) == self._leaves or (rows and row <= rows[-1]):
            self._build_with(row, estimate)
            return
        at = self._leaves + len(rows)
        rows.append(row)
        while at and least[at] > estimate:
            least[at] = estimate
            at >>= 1

    def remove(self, row: int) -> None:
        least, at, value = self._least, self._leaves + bisect.bisect_left(self._rows, row), _ABSENT
        while at and least[at] != value:
            least[at] = value
            if least[at ^ 1] < value:
                value = least[at ^ 1]
            at >>= 1
        if least[1] == _ABSENT:
            self._rows.clear()
            self._leaves, self._least = _FEWEST_LEAVES, [_ABSENT] * (2 * _FEWEST_LEAVES)

    def first(self, longest: int) -> int:
        """The first row whose estimate is at most `longest`, which is LONGEST or less; or -1."""
        least, at, leaves = self._least, 1, self._leaves
        if least[1] > longest:
            return -1
        while at < leaves:
            at *= 2
            if least[at] > longest:
                at += 1
        return self._rows[at - leaves]
