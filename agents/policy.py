"""A trained agent as a policy."""

import os
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax import struct

from jaxcluster.agents import checkpoint
from jaxcluster.agents.memory import keeps_notes
from jaxcluster.agents.networks import initial_weights
from jaxcluster.agents.recipe import stored_network
from jaxcluster.agents.runs import RunFolder
from jaxcluster.core.errors import UsageError
from jaxcluster.core.policy import Policy


@struct.dataclass
class Agent(Policy):
    """Samples its actions, as it did in training, unless it is `greedy`."""

    weights: dict[str, Any]  # by name, as in a checkpoint
    network: nn.Module = struct.field(pytree_node=False)
    greedy: bool = struct.field(pytree_node=False, default=False)
    source: str = struct.field(pytree_node=False, default="the agent")

    def init(self, observation: Any) -> Any:
        return self.network.first_notes() if keeps_notes(self.network) else ()

    def act(self, key: jax.Array, memory: Any, observation: Any) -> tuple[Any, Any]:
        seen = (observation, memory) if keeps_notes(self.network) else observation
        distribution: Any = self.network.apply({"params": self._weights_for(seen)}, seen)[0]
        action = distribution.mode() if self.greedy else distribution.sample(key)
        return self.network.next_notes(memory, action) if keeps_notes(self.network) else memory, action

    def _weights_for(self, observation: Any) -> Any:
        """The weights, once their shapes are known to suit this observation. The check is made while tracing."""
        misfit = f"{self.source} was trained on another kind of environment or with another network"
        try:
            needed = jax.eval_shape(lambda seen: initial_weights(self.network, jax.random.key(0), seen), observation)
        except (AttributeError, TypeError) as error:
            raise UsageError(f"{misfit}: {error}") from error
        return checkpoint.restore(self.weights, needed, misfit)


def load_policy(run: str | os.PathLike[str], *, greedy: bool = False, network: nn.Module | None = None) -> Policy:
    """The agent in a run folder, finished or not. A run with a network of the user's own needs that `network`."""
    folder = RunFolder(run)
    recipe = folder.read_recipe()
    network = stored_network(recipe, folder.path) if network is None else network
    weights = checkpoint.under(checkpoint.read(folder.checkpoint), "weights")
    if not weights or not all(np.isfinite(array).all() for array in weights.values()):
        raise UsageError(f"the checkpoint {folder.checkpoint} is damaged (its weights are missing or not finite)")
    return Agent(weights, network, greedy, f"the agent in {folder.path}")
