"""Which nodes make jobs fail? A model of competing risks, fitted on the host.

A job fails by itself at a rate that depends on how long it has run, and on its user, partition and size. Each bad node
adds a rate of its own. The bad nodes are found as a sum of single effects (Wang, Sarkar, Carbonetto and
Stephens, 2020): each effect is "one more node is bad", with a posterior over which, given the other effects. So nodes
that always run together share one probability, and a node is cleared by the bad one that it ran beside.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

CAUSES = {"FAILED": 0, "NODE_FAIL": 1, "BOOT_FAIL": 1}  # the states of a failure, each with its kind
_DAY = 86400.0
_AGES = np.array([0, *(10 * 2.5 ** np.arange(12)), np.inf]) / _DAY  # of a job; its own rate is steady between two
_STAGES = _AGES[[0, 1, 3, 5, -1]]  # and so is a node's, between two of these
YOUNG = _STAGES[-2] * _DAY  # seconds
_PSEUDO_FAILURES = 5.0  # how many a group needs before its own rate counts as much as the general one

# The prior over bad nodes. Most add a steady rate, which is in a day. A black hole kills a share of the jobs as they
# start, within the first stages.
_STEADY = {0.06: 2, 0.12: 3, 0.25: 4, 0.5: 4, 1: 3, 2: 2, 5: 1, 20: 0.5, 100: 0.3, 1000: 0.2}
_BLACK_HOLES = [(_STAGES[1:] <= end) * kills / end for end in _STAGES[1:-1] for kills in (0.03, 0.2, 2)]
_RATES = np.array([*np.outer(list(_STEADY), np.ones(len(_STAGES) - 1)), *_BLACK_HOLES]).T  # [stages, kinds]
_RATE_WEIGHTS = np.array([*_STEADY.values(), *[0.1] * len(_BLACK_HOLES)])
_NAMED, _NAMED_WEIGHTS = np.array([0.002, 0.5, 0.998]), np.array([2, 1, 1])  # the share that Slurm puts on the node
_BY_CHANNEL = np.vstack([np.kron(_RATES, 1 - _NAMED), np.kron(_RATES, _NAMED)])  # a channel is a cause in a stage
_USUAL_SHARE, _USUAL_COUNT = 0.015, 4  # the prior expects the lesser of so many bad nodes, beyond those found
_LEAST_FACTOR = 2.0  # the mean Bayes factor over the nodes, at which an effect is kept
_ROUNDS = 3
MOST_BAD = 200


class Blame(NamedTuple):
    """For each node."""

    probability: np.ndarray  # that it is bad
    expected: np.ndarray  # failures of its jobs by themselves, in the time that they ran
    cost: np.ndarray  # its share of the costs of the jobs that failed
    exhausted: bool  # there may be more than `MOST_BAD` bad nodes


class _OwnRates:
    """The rates at which jobs fail by themselves: a product of factors, refined for each group that has the data."""

    def __init__(self, days: np.ndarray, factors: list[np.ndarray], failed: np.ndarray) -> None:
        shape = [one.max() + 1 for one in factors]
        kinds, self._group = np.unique(np.ravel_multi_index(factors, shape), return_inverse=True)
        self._levels = np.unravel_index(kinds, shape)
        self._days, self._failed = days, failed
        self._age = np.searchsorted(_AGES, days, side="right") - 1
        self._at_risk = np.stack([np.bincount(self._group, spent) for spent in self._by_age()], 1)

    def _by_age(self) -> Iterator[np.ndarray]:
        return (np.clip(self._days, low, high) - low for low, high in itertools.pairwise(_AGES))

    def fitted(self, weights: np.ndarray) -> np.ndarray:
        """[groups, ages], from how far each failed job counts as a failure of its own."""
        failures, at_risk = np.zeros_like(self._at_risk), self._at_risk
        np.add.at(failures, (self._group[self._failed], self._age[self._failed]), weights)
        general = (failures.sum() + 0.5) / at_risk.sum()
        parts = [np.ones(len(at_risk)) for _ in self._levels]
        for _ in range(5):
            weighted = np.prod(parts, 0) @ at_risk
            by_age = (failures.sum(0) + 0.5) / (weighted + 0.5 / general)
            for place, levels in enumerate(self._levels):
                parts[place] = np.ones(len(at_risk))
                due = np.bincount(levels, np.prod(parts, 0) * (at_risk @ by_age))
                parts[place] = ((np.bincount(levels, failures.sum(1)) + 1) / (due + 1))[levels]
        return (failures + _PSEUDO_FAILURES) / (at_risk + _PSEUDO_FAILURES / np.outer(np.prod(parts, 0), by_age))

    def at_failures(self, rates: np.ndarray) -> np.ndarray:
        return rates[self._group[self._failed], self._age[self._failed]]

    def expected(self, rates: np.ndarray) -> np.ndarray:
        """The failures that each job was due in the time that it ran."""
        return sum((rates[self._group, age] * spent for age, spent in enumerate(self._by_age())), np.zeros(1))


class _Effect(NamedTuple):
    chances: np.ndarray  # [nodes]; what they lack of 1 is the chance that there is no such node
    rates: np.ndarray  # [nodes, channels], expected
    kept: bool  # otherwise `chances` are each node's own, and need not add up to 1 or less


class _Evidence(NamedTuple):
    ran_on: sparse.csr_array  # [failed jobs, nodes]
    cause: np.ndarray  # of each
    channel: np.ndarray
    at_risk: np.ndarray  # [nodes, channels], the days that each node ran jobs

    @property
    def log_prior(self) -> np.ndarray:
        """In a log without any NODE_FAIL, bad nodes are not recorded so either."""
        weights = np.outer(_RATE_WEIGHTS, _NAMED_WEIGHTS if self.cause.any() else [1, 1e-9, 1e-9]).ravel()
        return np.log(weights / weights.sum())

    def hazards(self, rates: np.ndarray) -> np.ndarray:
        """What the nodes' `rates` add for each failed job."""
        return (self.ran_on @ rates)[np.arange(len(self.cause)), self.channel]

    def effect(self, hazards: np.ndarray, others: list[_Effect]) -> _Effect:
        """One more bad node, given the `hazards` of the failed jobs without it."""
        gains = np.log1p(_BY_CHANNEL.astype(np.float32)[self.channel] / hazards[:, None].astype(np.float32))
        logs = (self.ran_on.T @ gains) - self.at_risk @ _BY_CHANNEL + self.log_prior
        factors, taken = special.logsumexp(logs, 1), sum((one.chances for one in others), np.zeros(len(logs)))
        free, count = np.log(np.maximum(1 - taken, 1e-12)), len(logs)
        odds = factors + free + np.log((min(_USUAL_SHARE * count, _USUAL_COUNT) + len(others)) / count)
        kept = special.logsumexp(factors + free) > np.log(_LEAST_FACTOR * count)
        chances = special.softmax(np.append(odds, 0))[:-1] if kept else special.expit(odds)
        return _Effect(chances, chances[:, None] * (np.exp(logs - factors[:, None]) @ _BY_CHANNEL.T), kept)


def blame(
    nodes: sparse.csr_array,
    seconds: np.ndarray,
    cause: np.ndarray,
    factors: list[np.ndarray],
    stands_for: np.ndarray,
    cost: np.ndarray,
) -> Blame:
    """`nodes` is [jobs, nodes]. `cause` is each job's value in `CAUSES`, or -1, and `factors` number its kinds.

    A failure is one piece of evidence, though it `stands_for` several jobs, whose `cost` it has.
    """
    days, failed = np.maximum(seconds, 0.5) / _DAY, np.flatnonzero(cause >= 0)
    by_stage = [nodes.T @ (np.clip(days, low, high) - low) for low, high in itertools.pairwise(_STAGES)]
    channel = len(by_stage) * cause[failed] + np.searchsorted(_STAGES, days[failed], side="right") - 1
    own = _OwnRates(days, factors, failed)
    evidence = _Evidence(nodes[failed], cause[failed], channel, np.stack(2 * by_stage, 1))
    effects: list[_Effect] = []
    added, unblamed = np.zeros(len(failed)), np.ones(len(failed))
    for _ in range(_ROUNDS):
        rates = [own.fitted(unblamed * (evidence.cause == one)) for one in (0, 1)]
        by_itself = np.choose(evidence.cause, [own.at_failures(one) for one in rates])
        earlier, effects = effects, []
        while len(effects) < MOST_BAD:  # each is fitted anew, until one has no evidence
            if was_there := bool(earlier):
                added = np.maximum(added - evidence.hazards(earlier.pop(0).rates), 0)
            last = evidence.effect(by_itself + added, effects + earlier)
            if last.kept:
                effects.append(last)
                added += evidence.hazards(last.rates)
            elif not was_there:
                break
        unblamed = by_itself / (by_itself + added)

    effects += [last] * (len(effects) < MOST_BAD)
    of_nodes = sum((one.rates for one in effects), np.zeros_like(evidence.at_risk))
    shares = cost[failed] / (by_itself + evidence.hazards(of_nodes))
    costs = of_nodes * (evidence.ran_on.T @ (shares[:, None] * np.eye(len(_BY_CHANNEL))[channel]))
    probability = 1 - np.prod([1 - one.chances for one in effects], 0)
    expected = own.expected(own.fitted(unblamed * stands_for[failed]))
    return Blame(probability, nodes.T @ expected, costs.sum(1), last.kept)


def discoveries(probability: np.ndarray, limit: float) -> np.ndarray:
    """The most nodes that can be named, likeliest first, with at most this expected share of them sound.

    Equals are named together or not at all, and none that is more likely sound than bad.
    """
    levels, place, counts = np.unique(-probability, return_inverse=True, return_counts=True)
    share_sound = np.cumsum((1 + levels) * counts) / np.cumsum(counts)
    return (share_sound <= limit)[place] & (probability > 0.5)
