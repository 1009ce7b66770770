"""A trained agent as a policy."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax import struct

from jaxcluster.agents import checkpoint
from jaxcluster.agents.memory import memory_of
from jaxcluster.agents.models import call, first_carry, initial_weights
from jaxcluster.agents.recipe import stored_network
from jaxcluster.agents.runs import RunFolder
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location
from jaxcluster.core.policy import PRETRAINED, Policy
from jaxcluster.core.spaces import Discrete

SHIPPED = Path(__file__).with_name("shipped")  # for each family, a run folder that is cut down to its weights
_MISFIT = "was trained on another kind of environment or with another network"


@struct.dataclass
class Agent(Policy):
    """Samples its actions, as it did in training, unless it is `greedy`."""

    weights: dict[str, Any]  # by name, as in a checkpoint
    network: nn.Module = struct.field(pytree_node=False)
    greedy: bool = struct.field(pytree_node=False, default=False)
    source: str = struct.field(pytree_node=False, default="the agent")

    def init(self, observation: Any) -> Any:
        """Its notes, or the carry of a recurrent network."""
        rules = memory_of(self.network)
        with self._blamed(AttributeError, UsageError):
            return first_carry(self.network, observation) if rules is None else rules.first(observation)

    def act(self, key: jax.Array, memory: Any, observation: Any) -> tuple[Any, Any]:
        if (rules := memory_of(self.network)) is None:
            return self._choose(key, memory, observation)
        notes = rules.observing(memory, observation)
        action = self._choose(key, (), (observation, notes))[1]
        return rules.acting(notes, action), action

    def _choose(self, key: jax.Array, carry: Any, seen: Any) -> tuple[Any, Any]:
        weights = self._weights_for(seen)
        with jax.default_matmul_precision("float32"):  # an accelerator's shorter products would change some choices
            carry, distribution, _ = call(self.network, weights, carry, seen)
            return carry, distribution.mode() if self.greedy else distribution.sample(key)

    def _weights_for(self, observation: Any) -> Any:
        """The weights, once their shapes are known to suit this observation. The check is made while tracing."""
        with self._blamed(AttributeError):
            needed = jax.eval_shape(lambda seen: initial_weights(self.network, jax.random.key(0), seen), observation)
        return checkpoint.restore(self.weights, needed, f"{self.source} {_MISFIT}")

    @contextlib.contextmanager
    def _blamed(self, *errors: type[Exception]) -> Iterator[None]:
        try:
            yield
        except errors as error:
            raise UsageError(f"{self.source} {_MISFIT}: {error}") from error


@struct.dataclass
class Pretrained(Policy):
    """The agent that ships for the family of whatever observation it is given."""

    greedy: bool = struct.field(pytree_node=False, default=False)

    def init(self, observation: Any) -> Any:
        return self._agent(observation).init(observation)

    def act(self, key: jax.Array, memory: Any, observation: Any) -> tuple[Any, Any]:
        return self._agent(observation).act(key, memory, observation)

    def _require_suited(self, env: Environment) -> None:
        """Eight numbers have no type to tell their family by, so the environment must vouch for them."""
        if getattr(env.observation_space, "shape", None) != (8,):
            return
        from jaxcluster.envs.autotune.env import AutotuneEnv
        from jaxcluster.envs.autotune.types import ACTIONS
        from jaxcluster.wrappers.eight_numbers import EightNumbers

        if not any(isinstance(layer, AutotuneEnv | EightNumbers) for layer in env._layers()):
            raise UsageError(
                f"{PRETRAINED} has agents for the built-in environments' own observations only, "
                f"and the eight numbers of {env.id or 'this environment'} are not those of Autotune-v0"
            )
        if not (isinstance(actions := env.action_space, Discrete) and actions.n == len(ACTIONS)):
            raise UsageError(
                f"on eight numbers {PRETRAINED} chooses among the {len(ACTIONS)} actions of Autotune-v0, "
                f"and {env.id or 'this environment'} takes {actions}"
            )

    def _agent(self, observation: Any) -> Policy:
        package, _, family = type(observation).__module__.removesuffix(".types").rpartition(".")
        if getattr(observation, "shape", None) == (8,):
            family = "autotune"
        elif package != "jaxcluster.envs":
            raise UsageError(f"{PRETRAINED} has agents for the built-in environments' own observations only")
        return load_policy(SHIPPED / family, greedy=self.greedy)


def load_policy(run: Location, *, greedy: bool = False, network: nn.Module | None = None) -> Policy:
    """The agent in a run folder, finished or not. A run with a network of the user's own needs that `network`.

    The string "pretrained" gives the agents that ship with the package; for a folder of that name, pass a `Path`.
    """
    if run == PRETRAINED and network is None:
        return Pretrained(greedy)
    folder = RunFolder(run)
    recipe = folder.read_recipe()
    network = stored_network(recipe, folder.path) if network is None else network
    weights = checkpoint.under(checkpoint.read(folder.checkpoint), "weights")
    if not weights or not all(np.isfinite(array).all() for array in weights.values()):
        raise UsageError(f"the checkpoint {folder.checkpoint} is damaged (its weights are missing or not finite)")
    return Agent(weights, network, greedy, f"the agent in {folder.path}")
