"""One pass over the queue, in order of priority: a job starts if it can, or else reserves nodes for later.

A reservation matters only if a job behind it could start. So the pass looks for the next such job, and makes the
reservations ahead of it only then. Within a pass, a job that cannot start never can, and a held job stays held.
"""

import heapq
import itertools
from collections.abc import Iterator, Mapping

from jaxcluster.replay.slurm.lines import Line
from jaxcluster.replay.slurm.nodes import members
from jaxcluster.replay.slurm.reservations import Reservations

Rank = tuple[float, float]  # of a line. A lower one goes first, and age settles a tie
_Place = tuple[Rank, float, int, Line]  # a job's rank, its age, which no other job has, and its place in its line


def starts(ranks: Mapping[Line, Rank], reservations: Reservations, depth: int) -> Iterator[tuple[Line, int, list[int]]]:
    """The line and the place of each job that is to start, with its nodes. The caller starts it before going on."""
    unreserved: list[_Place] = [(rank, line.ages[0], 0, line) for line, rank in ranks.items()]
    heapq.heapify(unreserved)
    hopeful = unreserved.copy()
    while hopeful:
        rank, age, place, line = hopeful[0]
        request, limit = line.request, line.limits[place]
        longest = 0 if line.is_held() else reservations.longest(request)
        while limit <= longest and depth and unreserved[0][1] != age:
            _, _, at, ahead = unreserved[0]
            if ahead.is_held():
                heapq.heappop(unreserved)
                continue
            depth -= 1
            _move_on(unreserved, at + 1)
            if reservations.reserve(ahead.request, ahead.limits[at]):
                longest = reservations.longest(request)
        if limit <= longest:
            yield line, place, list(itertools.islice(members(reservations.usable(request, limit)), request.nodes))
            if depth:
                _move_on(unreserved, place)
            longest = reservations.longest(request)
        if (place := line.first(longest)) < 0:
            heapq.heappop(hopeful)
        else:
            heapq.heapreplace(hopeful, (rank, line.ages[place], place, line))


def _move_on(heap: list[_Place], place: int) -> None:
    """To this place in the first line of the heap."""
    rank, _, _, line = heap[0]
    if place < len(line.ages):
        heapq.heapreplace(heap, (rank, line.ages[place], place, line))
    else:
        heapq.heappop(heap)
