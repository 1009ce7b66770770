"""Distributions over the actions of a trust environment: for one observation, and for a batch of rows."""

from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp

from jaxcluster.agents.distributions import ILLEGAL, Categorical, log_total_and_entropy
from jaxcluster.agents.families.cluster.rows import Rows
from jaxcluster.core.errors import checking_shapes
from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.keys import Stream, fold_in
from jaxcluster.dynamics import scheduling
from jaxcluster.dynamics.arrays import one_hot, take


class ClusterDistribution:
    """An action of a trust environment: a type together with its job, or a tick; then a GPU and a worker.

    Only the choices that a type uses count in its score.

    Args:
        entities: What `observation.entities()` gave, for its masks.
        job_logits: float32[4, jobs], with a row for each type but the tick.
        tick_logit: A scalar.
        arguments: From the chosen type and job, the logits of the GPUs and of the workers, as float32[gpus] and
            float32[workers].
    """

    def __init__(
        self,
        entities: scheduling.Entities,
        job_logits: jax.Array,
        tick_logit: jax.Array,
        arguments: Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]],
    ) -> None:
        with checking_shapes("job_logits must be [4, jobs]"):
            chex.assert_is_broadcastable(jnp.shape(job_logits), entities.masks.job.shape)
        self._masks, self._layout, self._arguments = entities.masks, entities.layout, arguments
        self._job_logits = jnp.where(self._masks.job, job_logits, ILLEGAL)
        # One softmax over all the pairs and the tick, taken in two steps: a type weighs what its jobs do together.
        self._log_totals, self._job_entropies = log_total_and_entropy(self._job_logits)
        self._type_logits = jnp.where(self._masks.type, jnp.append(self._log_totals, tick_logit), ILLEGAL)

    def _gpu_and_worker(self, kind: jax.Array, job: jax.Array) -> tuple[Categorical, Categorical]:
        gpu_logits, worker_logits = self._arguments(kind, job)
        return Categorical(gpu_logits, self._masks.gpu), Categorical(worker_logits, self._masks.worker)

    def _choose(self, choose: Callable[[Categorical, int], jax.Array]) -> jax.Array:
        kind = choose(Categorical(self._type_logits), 0)
        job = choose(Categorical(take(self._job_logits, kind)), 3)
        gpu, worker = self._gpu_and_worker(kind, job)
        return self._layout.action(kind, job, choose(gpu, 1), choose(worker, 2))

    def sample(self, key: jax.Array) -> jax.Array:
        return self._choose(lambda part, index: part.sample(fold_in(key, index)))

    def mode(self) -> jax.Array:
        return self._choose(lambda part, index: part.mode())

    def score(self, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        kind, job = action[0], action[1]
        log_total, entropy = log_total_and_entropy(self._type_logits)
        pair = one_hot(kind, scheduling.TICK)[:, None] & one_hot(job, self._job_logits.shape[1])
        logit = jnp.where(kind == scheduling.TICK, self._type_logits[-1], jnp.where(pair, self._job_logits, 0).sum())
        log_prob = logit - log_total
        entropy += (jnp.exp(self._type_logits[:-1] - log_total) * self._job_entropies).sum()
        later = zip(self._gpu_and_worker(kind, job), self._layout.uses(kind)[1:], action[2:4], strict=True)
        for part, used, choice in later:
            part_log_prob, part_entropy = part.score(choice)
            log_prob, entropy = (
                log_prob + jnp.where(used, part_log_prob, 0),
                entropy + jnp.where(used, part_entropy, 0),
            )
        return log_prob, entropy


def one_hot_rows(index: jax.Array, size: int) -> jax.Array:
    return jax.lax.broadcasted_iota(jnp.int32, (size, *index.shape), 0) == index


def _score(logits: jax.Array, index: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The log-probability of `index` and the entropy, along the first axis."""
    shifted = logits - jax.lax.stop_gradient(logits).max(0)
    weights = jnp.exp(shifted)
    total = weights.sum(0)
    chosen = jnp.where(one_hot_rows(index, len(logits)), shifted, 0).sum(0)
    return chosen - jnp.log(total), jnp.log(total) - (weights * shifted).sum(0) / total


def _best(scores: jax.Array) -> jax.Array:
    """`argmax` along the first axis. A CPU runs that without vectors, at fifteen times the cost of two plain passes."""

    def in_two_passes(scores: jax.Array) -> jax.Array:
        scores, places = fusion_barrier(scores), jax.lax.broadcasted_iota(jnp.int32, scores.shape, 0)
        return jnp.where(scores == fusion_barrier(scores.max(0)), places, len(scores) - 1).min(0)

    scores = jax.lax.stop_gradient(scores)
    return jax.lax.platform_dependent(
        scores, cpu=in_two_passes, default=lambda same: jax.lax.argmax(same, 0, jnp.int32)
    )


class RowDistribution:
    """Three choices: a type together with its row, or a tick; then a GPU; then a worker.

    `arguments(type, row)` gives the logits of the last two. Only the choices that a type uses count in its score.
    """

    def __init__(
        self,
        seen: Rows,
        pair_logits: jax.Array,
        tick_logit: jax.Array,
        arguments: Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]],
    ) -> None:
        self._seen, self._arguments, self._rows = seen, arguments, len(seen.job)
        pairs = jax.lax.collapse(jnp.where(seen.pair_mask, pair_logits, ILLEGAL), 0, 2)
        self._logits = jnp.concatenate([pairs, jnp.where(seen.tick_mask, tick_logit, ILLEGAL)[None]])

    def _type_and_row(self, first: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jax.lax.div(first, jnp.int32(self._rows)), jax.lax.rem(first, jnp.int32(self._rows))

    def _later_logits(self, first: jax.Array) -> list[jax.Array]:
        logits, masks = self._arguments(*self._type_and_row(first)), (self._seen.gpu_mask, self._seen.worker_mask)
        return [jnp.where(mask, own, ILLEGAL) for own, mask in zip(logits, masks, strict=True)]

    def noise(self, key: jax.Array) -> list[jax.Array]:
        """Gumbel noise for the options of each choice, in one episode."""
        stream, sizes = Stream(key), map(len, (self._logits, self._seen.gpu_mask, self._seen.worker_mask))
        return [-jnp.log(-jnp.log(jnp.maximum(stream.uniform(size), 2.0**-25))) for size in sizes]

    def choose(self, noise: Any) -> jax.Array:
        """The three choices, each the best once its `noise` is added."""
        first = _best(self._logits + noise[0])
        later = zip(self._later_logits(first), noise[1:], strict=True)
        return jnp.stack([first, *(_best(logits + own) for logits, own in later)])

    def action(self, choices: jax.Array) -> jax.Array:
        kind, row = self._type_and_row(choices[0])
        job = jnp.where(one_hot_rows(row, self._rows), self._seen.job, 0).sum(0, dtype=jnp.int32)
        return self._seen.layout.action(kind, job, *choices[1:])

    def score_choices(self, choices: jax.Array) -> tuple[jax.Array, jax.Array]:
        log_prob, entropy = _score(self._logits, choices[0])
        uses = self._seen.layout.uses(self._type_and_row(choices[0])[0])
        later = zip(self._later_logits(choices[0]), choices[1:], uses[1:], strict=True)
        for logits, choice, used in later:
            own_log_prob, own_entropy = _score(logits, choice)
            log_prob, entropy = log_prob + jnp.where(used, own_log_prob, 0), entropy + jnp.where(used, own_entropy, 0)
        return log_prob, entropy

    def sample(self, key: jax.Array) -> jax.Array:
        return self.action(self.choose(self.noise(key)))

    def mode(self) -> jax.Array:
        """The likeliest type, then its likeliest job, and so on."""
        by_type = jnp.append(jax.nn.logsumexp(self._logits[:-1].reshape(scheduling.TICK, -1), 1), self._logits[-1])
        kinds = self._type_and_row(jnp.arange(len(self._logits), dtype=jnp.int32))[0]
        return self.action(self.choose([jnp.where(kinds == by_type.argmax(), 0, -jnp.inf), 0, 0]))

    def score(self, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        """An action on a job that has no row has no probability."""
        matches, ticks = self._seen.job == action[1], action[0] == scheduling.TICK
        first = action[0] * self._rows + jnp.where(ticks, 0, jax.lax.argmax(matches, 0, jnp.int32))
        log_prob, entropy = self.score_choices(jnp.stack([first, action[2], action[3]]))
        return jnp.where(ticks | matches.any(), log_prob, ILLEGAL), entropy
