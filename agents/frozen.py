"""An agent that plays inside another agent's environment, where its speed is part of every training step."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxcluster.agents.models import WholeBatchModel, call, is_recurrent, model_of
from jaxcluster.agents.policy import Agent
from jaxcluster.core.policy import Policy


@struct.dataclass
class FrozenAgent(Agent):
    """Under `vmap` its network, which is written for whole batches, gets the batch at once as it does in training."""

    def _choose(self, key: jax.Array, carry: Any, seen: Any) -> tuple[Any, Any]:
        model = WholeBatchModel(self.network)

        def for_one(weights: Any, key: jax.Array, seen: Any) -> Any:
            return call(self.network, weights, (), seen)[1].sample(key)

        def for_all(size: int, batched: Any, *arguments: Any) -> tuple[Any, Any]:
            if any(jax.tree.leaves(batched[0])):  # each episode has weights of its own
                axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(batched))
                return jax.vmap(for_one, axes)(*arguments), True
            keys, batch = jax.tree.map(
                lambda leaf, is_batched: leaf if is_batched else jnp.broadcast_to(leaf, (size, *leaf.shape)),
                arguments[1:],
                tuple(batched[1:]),
            )
            return model.act(arguments[0], (), model.features(batch), keys)[1].action, True

        choose = jax.custom_batching.custom_vmap(for_one)
        choose.def_vmap(for_all)
        return carry, choose(self._weights_for(seen), key, seen)


def frozen(policy: Policy) -> Policy:
    """`policy` in its quickest form. It makes the same choices, but for rounding."""
    if type(policy) is not Agent or policy.greedy or is_recurrent(policy.network):
        return policy
    whole_batch = isinstance(model_of(policy.network), WholeBatchModel)
    return FrozenAgent(policy.weights, policy.network, source=policy.source) if whole_batch else policy
