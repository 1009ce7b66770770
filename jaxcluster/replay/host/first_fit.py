"""Finding the oldest waiting job whose estimate is short enough, without passing over the others."""

from jaxcluster.envs.queue.types import LONGEST

ABSENT = LONGEST + 1


class FirstFit:
    """A tree over a fixed number of places. Each branch holds the least estimate below it."""

    def __init__(self, places: int) -> None:
        self._leaves = 1 << (places - 1).bit_length()
        self._least = [ABSENT] * (2 * self._leaves)

    def add(self, place: int, estimate: int) -> None:
        least, at = self._least, self._leaves + place
        while at and least[at] > estimate:
            least[at] = estimate
            at >>= 1

    def remove(self, place: int) -> None:
        least, at, value = self._least, self._leaves + place, ABSENT
        while at and least[at] != value:
            least[at] = value
            if least[at ^ 1] < value:
                value = least[at ^ 1]
            at >>= 1

    def first(self, longest: int) -> int:
        """The first place whose estimate is at most `longest`, which must be below ABSENT; or -1."""
        least, at, leaves = self._least, 1, self._leaves
        if least[1] > longest:
            return -1
        while at < leaves:
            at *= 2
            if least[at] > longest:
                at += 1
        return at - leaves
