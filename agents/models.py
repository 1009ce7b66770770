"""A network as the learner calls it: on a whole batch, with a carry, whichever way the network was written."""

import dataclasses
import warnings
from typing import Any, ClassVar, NamedTuple

import chex
import flax.errors
import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcluster.agents.distributions import Categorical, Distribution
from jaxcluster.core import spaces
from jaxcluster.core.errors import UsageError, checking_shapes
from jaxcluster.core.trees import select


class Choice(NamedTuple):
    """What a batch did. `action` has the episodes along its first axis, and `taken` along the model's."""

    action: Any
    taken: Any  # the action in the form that `score` takes
    log_prob: jax.Array
    value: jax.Array


def require_network(network: Any) -> None:
    if isinstance(network, str | type):
        raise UsageError(f"network must be an instance of a Flax module, not {network!r}")


def is_recurrent(network: nn.Module) -> bool:
    return hasattr(network, "initial_carry")


def first_carry(network: nn.Module, seen: Any) -> Any:
    try:
        return network.apply({}, seen, method="initial_carry") if is_recurrent(network) else ()
    except flax.errors.FlaxError as error:
        raise UsageError(
            f"initial_carry can use no weights, and needs @nn.nowrap if it builds a cell ({error})"
        ) from error


def initial_weights(network: nn.Module, key: jax.Array, seen: Any) -> Any:
    carry = [first_carry(network, seen)] if is_recurrent(network) else []
    return network.init(key, *carry, seen)["params"]


def call(network: nn.Module, weights: Any, carry: Any, seen: Any, method: str = "__call__") -> tuple[Any, Any, Any]:
    """The next carry, the distribution and the value."""
    recurrent = is_recurrent(network)
    results: Any = network.apply({"params": weights}, *[carry] * recurrent, seen, method=method)
    if len(results) != 2 + recurrent:
        kind, wanted = ("with", "a carry, a distribution") if recurrent else ("without", "a distribution")
        raise UsageError(f"a network {kind} initial_carry must return {wanted} and a value, not {len(results)} things")
    distribution, value = results[-2:]
    if method == "__call__":
        with checking_shapes("a network's value must be one number"):
            chex.assert_size(jnp.asarray(value), 1)
        value = jnp.reshape(value, ())
        if not hasattr(distribution, "sample"):
            raise UsageError(
                "a network must return a distribution before its value, such as Categorical(logits), "
                f"not {'an array' if isinstance(distribution, jax.Array) else 'a ' + type(distribution).__name__}"
            )
    return results[0] if recurrent else (), distribution, value


def require_fit(network: nn.Module, weights: Any, seen: Any, space: spaces.Space) -> None:
    """Traces one choice of a network, so that a misfit with the environment's actions is named."""

    def choose(key: jax.Array) -> Any:
        distribution = call(network, weights, first_carry(network, seen), seen)[1]
        count = len(distribution.probabilities()) if isinstance(distribution, Categorical) else None
        if isinstance(space, spaces.Discrete) and count not in (None, space.n):
            warnings.warn(f"the network has {count} logits, and the environment {space.n} actions", stacklevel=1)
        return distribution.sample(key)

    spaces.require_same_size("the network", jax.eval_shape(choose, jax.random.key(0)), space)


@dataclasses.dataclass(frozen=True)
class Model:
    """A network of one observation, under `vmap`. Carries and features have the episodes along `axis`."""

    network: nn.Module
    axis: ClassVar[int] = 0

    @property
    def by_part(self) -> bool:
        """Whether an action is many choices, each with its own log-probability and value, as [parts, episodes]."""
        return getattr(self.network, "_by_part", False)

    def features(self, seen: Any) -> Any:
        """What the network makes of a batch of observations before any weight is used. A rollout stores this."""
        return seen

    def laid_out(self, tree: Any) -> Any:
        """Arrays whose episodes are along their first axis, with them along `axis`."""
        return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, self.axis), tree)

    def by_episode(self, tree: Any) -> Any:
        """Undoes `laid_out`."""
        return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, self.axis, 0), tree)

    def select(self, condition: jax.Array, if_true: Any, if_false: Any) -> Any:
        """Between two trees that are laid out, for each episode."""
        return jax.vmap(select, (0, self.axis, self.axis), self.axis)(condition, if_true, if_false)

    def _one(self, weights: Any, carry: Any, features: Any) -> tuple[Any, Distribution, jax.Array]:
        return call(self.network, weights, carry, features)

    def value(self, weights: Any, carry: Any, features: Any) -> jax.Array:
        return jax.vmap(lambda *own: self._one(weights, *own)[2])(carry, features)

    def act(self, weights: Any, carry: Any, features: Any, keys: jax.Array) -> tuple[Any, Choice]:
        def act(carry: Any, features: Any, key: jax.Array) -> tuple[Any, Choice]:
            carry, distribution, value = self._one(weights, carry, features)
            action = distribution.sample(key)
            return carry, Choice(action, action, distribution.score(action)[0], value)

        return jax.vmap(act)(carry, features, keys)

    def score(self, weights: Any, carry: Any, features: Any, taken: Any) -> tuple[Any, tuple[jax.Array, ...]]:
        """The next carry, with the log-probability, the entropy and the value."""

        def score(carry: Any, features: Any, action: Any) -> tuple[Any, tuple[jax.Array, ...]]:
            carry, distribution, value = self._one(weights, carry, features)
            return carry, (*distribution.score(action), value)

        return jax.vmap(score)(carry, features, taken)


class WholeBatchModel(Model):
    """A network whose `on_features` takes the batch as the last axis of everything."""

    axis = -1

    def features(self, seen: Any) -> Any:
        return self.network.features(seen)

    def _all(self, weights: Any, carry: Any, features: Any) -> tuple[Any, Any, jax.Array]:
        return call(self.network, weights, carry, features, "on_features")

    def value(self, weights: Any, carry: Any, features: Any) -> jax.Array:
        return self._all(weights, carry, features)[2]

    def act(self, weights: Any, carry: Any, features: Any, keys: jax.Array) -> tuple[Any, Choice]:
        carry, distribution, value = self._all(weights, carry, features)
        taken = distribution.choose(jax.vmap(distribution.noise, out_axes=-1)(keys))
        return carry, Choice(distribution.action(taken).T, taken, distribution.score_choices(taken)[0], value)

    def score(self, weights: Any, carry: Any, features: Any, taken: Any) -> tuple[Any, tuple[jax.Array, ...]]:
        carry, distribution, value = self._all(weights, carry, features)
        return carry, (*distribution.score_choices(taken), value)


def model_of(network: nn.Module) -> Model:
    return WholeBatchModel(network) if getattr(network, "_whole_batch", False) else Model(network)
