"""Distributions over the actions of one episode. Illegal actions have no probability."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.keys import Stream, fold_in
from jaxcluster.dynamics import scheduling
from jaxcluster.dynamics.arrays import masked_argmax, one_hot, take
from jaxcluster.envs.fleet import types as fleet

# Finite, because -inf would make the entropy and its gradient NaN.
ILLEGAL = -1e9


class Distribution(Protocol):
    """What a network gives PPO."""

    def sample(self, key: jax.Array) -> Any: ...

    def mode(self) -> Any: ...

    def score(self, action: Any) -> tuple[jax.Array, jax.Array]:
        """The log-probability of `action`, and the entropy of the choices that were made on the way to it."""


def _summarize(logits: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The logarithm of the softmax's denominator, and its entropy, along the last axis."""
    largest = jax.lax.stop_gradient(logits).max(-1)
    shifted = logits - largest[..., None]
    weights = jnp.exp(shifted)
    total = weights.sum(-1)
    return largest + jnp.log(total), jnp.log(total) - (weights * shifted).sum(-1) / total


class Categorical:
    """One choice among `logits`, limited to where `mask` holds. If it holds nowhere, the choice is uniform."""

    def __init__(self, logits: jax.Array, mask: ArrayLike = True) -> None:
        self._logits = jnp.where(mask, logits, ILLEGAL)

    def sample(self, key: jax.Array) -> jax.Array:
        uniform = jnp.maximum(Stream(key).uniform(len(self._logits)), 2.0**-25)
        logits = jax.lax.stop_gradient(self._logits)
        return masked_argmax(fusion_barrier(logits - logits.max() - jnp.log(-jnp.log(uniform))), True)

    def mode(self) -> jax.Array:
        return masked_argmax(self._logits, True)

    def score(self, action: ArrayLike) -> tuple[jax.Array, jax.Array]:
        log_total, entropy = _summarize(self._logits)
        return jnp.where(one_hot(action, len(self._logits)), self._logits, 0).sum() - log_total, entropy

    def probabilities(self) -> jax.Array:
        return jax.nn.softmax(self._logits)

    def log_prob_of_any(self, chosen: jax.Array) -> jax.Array:
        return _summarize(jnp.where(chosen, self._logits, ILLEGAL))[0] - _summarize(self._logits)[0]


class Independent:
    """Several choices made side by side; entry i of the action counts from `start[i]`."""

    def __init__(self, parts: list[Categorical], start: tuple[int, ...]) -> None:
        self.parts, self.start = parts, jnp.array(start, jnp.int32)

    def sample(self, key: jax.Array) -> jax.Array:
        return jnp.stack([part.sample(fold_in(key, i)) for i, part in enumerate(self.parts)]) + self.start

    def mode(self) -> jax.Array:
        return jnp.stack([part.mode() for part in self.parts]) + self.start

    def score(self, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        scores = jnp.array([part.score(choice) for part, choice in zip(self.parts, action - self.start, strict=True)])
        return scores[:, 0].sum(), scores[:, 1].sum()


class ClusterDistribution:
    """An action of a trust environment: a type together with its job, or a tick; then a GPU and a worker.

    `job_logits` is [4, jobs], a row for each type, and `tick_logit` a scalar. `arguments(type, job)` gives the
    logits of the GPUs and of the workers. Only the choices that a type uses count in its score.
    """

    def __init__(
        self,
        entities: scheduling.Entities,
        job_logits: jax.Array,
        tick_logit: jax.Array,
        arguments: Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]],
    ) -> None:
        self._masks, self._layout, self._arguments = entities.masks, entities.layout, arguments
        self._job_logits = jnp.where(self._masks.job, job_logits, ILLEGAL)
        # One softmax over all the pairs and the tick, taken in two steps: a type weighs what its jobs do together.
        self._log_totals, self._job_entropies = _summarize(self._job_logits)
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
        log_total, entropy = _summarize(self._type_logits)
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


class Ranking:
    """An action of `Fleet-v0`: independent normal priorities, of which only those that can matter are scored.

    `means` is [types, jobs], and `pair_means` is [types, jobs, jobs] or None. The entropy is that of one priority,
    so that its weight in the loss does not grow with the number of jobs.
    """

    def __init__(
        self, observation: fleet.Observation, means: jax.Array, pair_means: jax.Array | None, log_spread: jax.Array
    ) -> None:
        self._seen, self._log_spread = observation, log_spread
        self._means, self._masks = [means], [observation.runnable]
        if pair_means is not None and observation.jobs.pair_throughputs is not None:
            self._means.append(pair_means)
            self._masks.append(jnp.triu(observation.jobs.pair_throughputs > 0, 1) & observation.runnable[:, None])

    def _action(self, alone: jax.Array, pairs: jax.Array | None = None) -> fleet.Action:
        return self._seen.action(alone, pair_priority=pairs)

    def sample(self, key: jax.Array) -> fleet.Action:
        stream, spread = Stream(key), jnp.exp(self._log_spread) * 2**0.5
        noises = (jax.lax.erf_inv(2 * stream.uniform(*means.shape) - (1 - 2.0**-24)) for means in self._means)
        return self._action(
            *fusion_barrier([means + spread * noise for means, noise in zip(self._means, noises, strict=True)])
        )

    def mode(self) -> fleet.Action:
        return self._action(*self._means)

    def score(self, action: fleet.Action) -> tuple[jax.Array, jax.Array]:
        log_width, precision = self._log_spread + math.log(2 * math.pi) / 2, jnp.exp(-2 * self._log_spread)
        parts = zip((action.priority, action.pair_priority), self._means, self._masks, strict=False)
        costs = [
            jnp.where(mask, precision / 2 * (drawn - means) ** 2 + log_width, 0).sum() for drawn, means, mask in parts
        ]
        return -jnp.stack(costs).sum(), log_width + 0.5
