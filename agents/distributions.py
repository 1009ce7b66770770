"""Distributions over the actions of one episode. Illegal actions have no probability."""

from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.core.keys import Stream, fork
from jaxcluster.dynamics import cast
from jaxcluster.dynamics.arrays import first_best, one_hot

# Finite, because -inf would make the entropy and its gradient NaN.
_ILLEGAL = -1e9


class Distribution(Protocol):
    """What a network gives PPO."""

    def sample(self, key: jax.Array) -> Any: ...

    def mode(self) -> Any: ...

    def score(self, action: Any) -> tuple[jax.Array, jax.Array]:
        """The log-probability of `action`, and the entropy of the choices that were made on the way to it."""


class Categorical:
    """One choice among `logits`, limited to where `mask` holds. If it holds nowhere, the choice is uniform."""

    def __init__(self, logits: jax.Array, mask: ArrayLike = True) -> None:
        self.logits = jnp.where(mask, logits, _ILLEGAL)

    def sample(self, key: jax.Array) -> jax.Array:
        uniform = jnp.maximum(Stream(key).uniform(len(self.logits)), 2.0**-25)
        return first_best(self.logits - self.logits.max() - jnp.log(-jnp.log(uniform)), True)

    def mode(self) -> jax.Array:
        return first_best(self.logits, True)

    def score(self, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        shifted = self.logits - jax.lax.stop_gradient(self.logits.max())
        weights = jnp.exp(shifted)
        total = weights.sum()
        chosen = jnp.where(one_hot(action, len(shifted)), shifted, 0).sum()
        return chosen - jnp.log(total), jnp.log(total) - (weights * shifted).sum() / total


class Independent:
    """Several choices made side by side; entry i of the action counts from `start[i]`."""

    def __init__(self, parts: list[Categorical], start: tuple[int, ...]) -> None:
        self.parts, self.start = parts, jnp.array(start, jnp.int32)

    def sample(self, key: jax.Array) -> jax.Array:
        return jnp.stack([part.sample(fork(key, i)) for i, part in enumerate(self.parts)]) + self.start

    def mode(self) -> jax.Array:
        return jnp.stack([part.mode() for part in self.parts]) + self.start

    def score(self, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        scores = jnp.array([part.score(choice) for part, choice in zip(self.parts, action - self.start, strict=True)])
        return scores[:, 0].sum(), scores[:, 1].sum()


class ClusterDistribution:
    """An action of a trust environment: a type together with its job, or a tick; then a GPU and a worker.

    `job_logits` is [jobs, 4], by type, and `tick_logit` a scalar. `arguments(type, job)` gives the
    logits of the GPUs and of the workers. Only the choices that a type uses count in its score.
    """

    def __init__(
        self,
        entities: cast.Entities,
        job_logits: jax.Array,
        tick_logit: jax.Array,
        arguments: Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]],
    ) -> None:
        self._masks, self._sentinel, self._arguments = entities.masks, entities.sentinel_actions, arguments
        self._jobs = len(job_logits)
        legal = self._masks.job & self._masks.type[: cast.TICK, None]
        self._first = Categorical(jnp.append(job_logits.T, tick_logit), jnp.append(legal, True))

    def _rest(self, kind: jax.Array, job: jax.Array) -> list[tuple[Categorical, jax.Array]]:
        """The choice of a GPU and of a worker, each with whether this type uses it."""
        gpu_logits, worker_logits = self._arguments(kind, job)
        allocates, reports = kind == cast.ALLOCATE, (kind == cast.REQUEST_INFO) | (kind == cast.VERIFY)
        return [
            (Categorical(gpu_logits, self._masks.gpu), allocates),
            (Categorical(worker_logits, self._masks.worker), allocates | reports & self._sentinel),
        ]

    def _choose(self, choose: Callable[[Categorical, int], jax.Array]) -> jax.Array:
        kind, job = jnp.divmod(choose(self._first, 0), self._jobs)  # the tick comes last, as type 4 of job 0
        unused = -1 if self._sentinel else 0
        rest = [jnp.where(used, choose(part, i), unused) for i, (part, used) in enumerate(self._rest(kind, job), 1)]
        flag = [jnp.int32(0)] if self._sentinel else []
        return jnp.stack([kind, jnp.where(kind == cast.TICK, unused, job), *rest, *flag])

    def sample(self, key: jax.Array) -> jax.Array:
        return self._choose(lambda part, index: part.sample(fork(key, index)))

    def mode(self) -> jax.Array:
        return self._choose(lambda part, index: part.mode())

    def score(self, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        kind, job = action[0], jnp.where(action[0] == cast.TICK, 0, action[1])
        log_prob, entropy = self._first.score(kind * self._jobs + job)
        for (part, used), choice in zip(self._rest(kind, job), action[2:4], strict=True):
            part_log_prob, part_entropy = part.score(choice)
            log_prob, entropy = log_prob + jnp.where(used, part_log_prob, 0), entropy + jnp.where(used, part_entropy, 0)
        return log_prob, entropy
