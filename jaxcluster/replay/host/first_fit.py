"""Finding the oldest waiting job whose estimate is short enough, without passing over the others."""

import bisect

from jaxcluster.envs.queue.types import LONGEST

_ABSENT = LONGEST + 1
_FEWEST_LEAVES = 8


class FirstFit:
    """A tree whose leaves are jobs in order of their rows. Each branch holds the least estimate below it.

    It is built again when its leaves run out, so its depth follows the backlog and not the trace's length.
    """

    def __init__(self) -> None:
        self._build([])

    def _build(self, jobs: list[tuple[int, int]]) -> None:
        self._rows, self._leaves = [row for row, _ in jobs], max(2 << len(jobs).bit_length(), _FEWEST_LEAVES)
        self._least = level = [estimate for _, estimate in jobs] + [_ABSENT] * (self._leaves - len(jobs))
        while len(level) > 1:
            level = list(map(min, level[::2], level[1::2]))
            self._least = level + self._least
        self._least.insert(0, _ABSENT)  # so that the root is at 1

    def add(self, row: int, estimate: int) -> None:
        rows, least = self._rows, self._least
        if len(rows) == self._leaves or (rows and row <= rows[-1]):
            waiting = [job for job in zip(rows, least[self._leaves :], strict=False) if job[1] != _ABSENT]
            self._build(sorted([*waiting, (row, estimate)]))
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
            if self._leaves > _FEWEST_LEAVES:
                self._build([])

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
