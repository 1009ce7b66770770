"""The agent of the trust environments, written for whole batches.

Arrays are [features, entities, batch], so each layer is one matrix product and each softmax runs along a major axis.
One observation is the same without the last axis.
"""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcluster.agents import rows
from jaxcluster.agents.distributions import ILLEGAL, Distribution
from jaxcluster.agents.layers import SMALL, Linear, gated, hidden_then_small
from jaxcluster.agents.rows import Rows
from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.keys import Stream
from jaxcluster.dynamics import scheduling


def _one_hot(index: jax.Array, size: int) -> jax.Array:
    return jax.lax.broadcasted_iota(jnp.int32, (size, *index.shape), 0) == index


def _score(logits: jax.Array, index: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The log-probability of `index` and the entropy, along the first axis."""
    shifted = logits - jax.lax.stop_gradient(logits).max(0)
    weights = jnp.exp(shifted)
    total = weights.sum(0)
    chosen = jnp.where(_one_hot(index, len(logits)), shifted, 0).sum(0)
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
        job = jnp.where(_one_hot(row, self._rows), self._seen.job, 0).sum(0, dtype=jnp.int32)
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


class _Heads(nn.Module):
    """What the two networks share."""

    width: int = 24
    _whole_batch: ClassVar[bool] = True

    def _features_of_one(self, seen: Any) -> Rows:
        return jax.tree.map(lambda leaf: leaf[..., 0], self.features(jax.tree.map(lambda leaf: leaf[None], seen)))

    def _heads(self, seen: Rows, jobs: jax.Array, workers: jax.Array, extra: int = 0) -> tuple[Any, Any, jax.Array]:
        """From these features of the jobs and the workers: the distribution, the value, and `extra` outputs a job."""
        width = self.width
        context = nn.relu(Linear(2 * width, name="context")(seen.cluster))
        sizes = width, width, scheduling.TICK + 1, 1, len(seen.gpus)
        parts = Linear(sum(sizes), hidden_then_small(2 * width), name="from_context")(context)
        job_offset, worker_offset, type_logits, value, gpu_query = jax.lax.split(parts, sizes)
        hidden = nn.relu(Linear(width, name="jobs")(jobs) + job_offset[:, None])
        outputs = Linear(scheduling.TICK + 1 + extra, SMALL, name="job_scores")(hidden)
        job_logits, worth, writes = jnp.split(outputs, [scheduling.TICK, scheduling.TICK + 1])
        value = value[0] + jnp.where(seen.pair_mask.any(0), worth[0], 0).sum(0) / 4
        gpu_logits = functools.reduce(jnp.add, map(jnp.multiply, gpu_query, seen.gpus))
        workers = Linear(width, name="workers")(workers)

        # The job is chosen after this call has returned, so the weights that follow it are made here.
        from_job = Linear(width, name="chosen_job").bound_to(len(seen.jobs) + scheduling.TICK)
        worker_scores = Linear(1, SMALL, name="worker_scores").bound_to(width)

        def arguments(kind: jax.Array, row: jax.Array) -> tuple[jax.Array, jax.Array]:
            chosen = jnp.take_along_axis(seen.jobs, row[None, None], 1, mode="promise_in_bounds")[:, 0]
            offset = from_job(jnp.concatenate([chosen, _one_hot(kind, scheduling.TICK)])) + worker_offset
            return gpu_logits, worker_scores(nn.relu(workers + offset[:, None]))[0]

        return RowDistribution(seen, job_logits + type_logits[:-1, None], type_logits[-1], arguments), value, writes


class ClusterNetwork(_Heads):
    """Scores jobs, GPUs and workers with weights that each kind shares, so it runs at any cluster size.

    It reads `observation.entities()`. A summary of the cluster informs each job's scores; the chosen job then points
    at a GPU and a worker. With `remember` it also has the notes of `agents.memory`.
    """

    remember: bool = False

    def features(self, batch: Any) -> Rows:
        return rows.of(batch, self.remember, every_job=False)

    def __call__(self, seen: Any) -> tuple[Distribution, jax.Array]:
        return self.on_features(self._features_of_one(seen))

    @nn.compact
    def on_features(self, seen: Rows) -> tuple[Distribution, jax.Array]:
        return self._heads(seen, seen.jobs, seen.workers)[:2]


class RecurrentClusterNetwork(_Heads):
    """`ClusterNetwork` with a learned memory for each job and each worker, in place of notes.

    A job's hidden layer writes to its own memory and to its worker's, through gates, and reads both a step later.
    """

    def features(self, batch: Any) -> Rows:
        return rows.of(batch, remember=False, every_job=True)

    @nn.nowrap
    def initial_carry(self, seen: Any) -> tuple[jax.Array, jax.Array]:
        entities, size = seen.entities(), max(self.width // 4, 1)
        by_job, by_worker = (
            jnp.zeros((size, part.shape[1]), jnp.float32) for part in (entities.jobs, entities.workers)
        )
        return by_job, by_worker

    def __call__(self, carry: Any, seen: Any) -> tuple[Any, Distribution, jax.Array]:
        return self.on_features(carry, self._features_of_one(seen))

    @nn.compact
    def on_features(self, carry: Any, seen: Rows) -> tuple[Any, Distribution, jax.Array]:
        by_job, by_worker = carry
        owner = jnp.full_like(seen.job, -1) if seen.owner is None else seen.owner
        owns = _one_hot(owner, by_worker.shape[1])
        jobs = jnp.concatenate([seen.jobs, by_job, jnp.where(owns, by_worker[:, :, None], 0).sum(1)])
        distribution, value, writes = self._heads(
            seen, jobs, jnp.concatenate([seen.workers, by_worker]), 3 * len(by_job)
        )
        gate, candidate, message = jnp.split(writes, 3)
        heard = jnp.concatenate([jnp.where(owns, message[:, None], 0).sum(2), seen.workers, by_worker])
        worker_gate, worker_candidate = jnp.split(Linear(2 * len(by_worker), name="worker_memory")(heard), 2)
        return (
            (gated(by_job, gate, candidate), gated(by_worker, worker_gate - 2, worker_candidate)),
            distribution,
            value,
        )
