"""A buffer of levels and the weights by which they are replayed, as in prioritised level replay."""

from typing import Any

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float32, Int32, UInt32

_BANDWIDTH = 0.2  # the distance on the dials over which levels pool their evidence
_NO_EVIDENCE = 1e-3  # the weight of a regret of 0, which is all that a level without played neighbours has


def _normalised(values: Float32[Array, " levels"], otherwise: Any) -> Float32[Array, " levels"]:
    total = values.sum()
    return jnp.where(total > 0, values / jnp.where(total > 0, total, 1), otherwise)


def replay_weights(
    scores: Float32[Array, " levels"],
    ages: Float32[Array, " levels"],
    filled: Bool[Array, " levels"],
    temperature: Any,
    staleness: Any,
) -> Float32[Array, " levels"]:
    """The chance that each level is replayed. They sum to 1, and in an empty buffer they are equal.

    A share `1 - staleness` goes by rank ** (-1 / temperature), where the highest score has rank 1 and tied levels
    have the mean of their ranks. The rest goes by `ages`, the episodes since each level was last played.
    """
    above, level_with = (
        jnp.sum(filled & compare(scores, scores[:, None]), 1, jnp.float32) for compare in (jnp.greater, jnp.equal)
    )
    ranks = jnp.where(filled, above + jnp.maximum(level_with + 1, 2) / 2, len(scores))
    priority = jnp.where(filled, (ranks / ranks.min()) ** (-1 / temperature), 0)  # the best has 1, so none underflows
    by_score = _normalised(priority, 1 / len(scores))
    return (1 - staleness) * by_score + staleness * _normalised(jnp.where(filled, ages, 0), by_score)


class LevelBuffer(struct.PyTreeNode):
    """The latest levels that the baselines have played. A new one takes the place of the oldest."""

    dials: Float32[Array, "levels dials"]
    seeds: UInt32[Array, " levels"]
    baseline_returns: Float32[Array, "levels baselines"]
    agent_returns: Float32[Array, " levels"]  # when it last finished the level
    value_errors: Float32[Array, " levels"]  # likewise
    filled: Bool[Array, " levels"]
    played: Bool[Array, " levels"]  # by the agent, to the end
    ages: Float32[Array, " levels"]  # episodes finished since it was added or last played
    oldest: Int32[Array, ""]

    @classmethod
    def empty(cls, levels: int, dials: int, baselines: int) -> "LevelBuffer":
        zeros, no = jnp.zeros(levels, jnp.float32), jnp.zeros(levels, jnp.bool_)
        return cls(
            dials=jnp.zeros((levels, dials), jnp.float32),
            seeds=jnp.zeros(levels, jnp.uint32),
            baseline_returns=jnp.zeros((levels, baselines), jnp.float32),
            agent_returns=zeros,
            value_errors=zeros,
            filled=no,
            played=no,
            ages=zeros,
            oldest=jnp.int32(0),
        )

    def with_levels(
        self,
        ready: Bool[Array, " new"],
        dials: Float32[Array, "new dials"],
        seeds: UInt32[Array, " new"],
        baseline_returns: Float32[Array, "new baselines"],
    ) -> "LevelBuffer":
        """With the levels that are `ready`, which must be no more than it can hold."""
        size, counted = len(self.seeds), jnp.cumsum(ready, dtype=jnp.int32)
        places = jnp.where(ready, (self.oldest + counted - 1) % size, size)
        new = jnp.zeros_like(self.filled).at[places].set(True, mode="drop")
        return self.replace(
            dials=self.dials.at[places].set(dials, mode="drop"),
            seeds=self.seeds.at[places].set(seeds, mode="drop"),
            baseline_returns=self.baseline_returns.at[places].set(baseline_returns, mode="drop"),
            filled=self.filled | new,
            played=self.played & ~new,
            ages=jnp.where(new, 0, self.ages),
            oldest=(self.oldest + counted[-1]) % size,
        )

    def with_returns(
        self,
        finished: Bool[Array, " entries"],
        places: Int32[Array, " entries"],
        seeds: UInt32[Array, " entries"],
        returns: Float32[Array, " entries"],
        value_errors: Float32[Array, " entries"],
    ) -> "LevelBuffer":
        """With the agent's finished episodes. A place past the end stands for a level from elsewhere.

        An episode makes the level at its place young again. Its figures are kept only if it had that level's seed.
        """
        size, same = len(self.seeds), self.seeds[places] == seeds
        kept = [jnp.where(same, figures, 0) for figures in (returns, value_errors)]
        entries = jnp.stack([*kept, same, jnp.ones_like(same)], 1, dtype=jnp.float32)
        sums = jnp.zeros((size, 4), jnp.float32).at[jnp.where(finished, places, size)].add(entries, mode="drop")
        total, errors, plays, visits = sums.T
        return self.replace(
            agent_returns=jnp.where(plays > 0, total / jnp.maximum(plays, 1), self.agent_returns),
            value_errors=jnp.where(plays > 0, errors / jnp.maximum(plays, 1), self.value_errors),
            played=self.played | (plays > 0),
            ages=jnp.where(visits > 0, 0, self.ages + finished.sum(dtype=jnp.float32)),
        )

    def regrets(self) -> tuple[Float32[Array, " levels"], Float32[Array, " levels"]]:
        """Around each level: how much more the best baseline earns on the same episodes, and the value error.

        One episode's gap is mostly luck, and the best of several baselines has been lucky. So the gap to each
        baseline is first averaged over the played levels nearby, and only then is the best one taken.
        """
        distances = jnp.sum((self.dials[:, None] - self.dials) ** 2, -1)
        nearness = jnp.where(self.played, jnp.exp(-distances / (2 * _BANDWIDTH**2)), 0)
        figures = jnp.column_stack([self.baseline_returns - self.agent_returns[:, None], self.value_errors])
        pooled = jnp.matmul(nearness, jnp.where(self.played[:, None], figures, 0), precision="highest")
        pooled /= nearness.sum(1, keepdims=True) + _NO_EVIDENCE
        return pooled[:, :-1].max(1), pooled[:, -1]
