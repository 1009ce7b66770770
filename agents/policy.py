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
from jaxcluster.agents.models import call, first_carry, initial_weights, require_network
from jaxcluster.agents.recipe import stored_network
from jaxcluster.agents.runs import RunFolder
from jaxcluster.core import catalogue, families, registry
from jaxcluster.core.environment import Environment, require_environment
from jaxcluster.core.errors import UsageError, argument
from jaxcluster.core.files import Location
from jaxcluster.core.policy import PRETRAINED, Policy
from jaxcluster.core.spaces import alike

SHIPPED = Path(__file__).with_name("shipped")  # for each family, a run folder that is cut down to its weights
_OWN_OBSERVATIONS = f"{PRETRAINED} has agents for the built-in environments' own observations only"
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
        if shipped_folder(env).parent != SHIPPED:
            raise UsageError(f"{env.id} has a {PRETRAINED} of its own; give `load_policy` the {argument('env')} too")

    def _agent(self, observation: Any) -> Policy:
        """A plain array has no class to tell its family by. `_require_suited` has asked the environment, if any."""
        family = families.of_observation(observation) or _taking(getattr(observation, "shape", None))[1]
        if family is None or family.pretrained is None:
            raise UsageError(_OWN_OBSERVATIONS)
        return load_policy(SHIPPED / family.pretrained, greedy=self.greedy)


def _taking(shape: Any) -> tuple[Environment | None, catalogue.Family | None]:
    """The built-in environment that observes a plain array of this shape, and its family."""
    for id, (_, family) in catalogue.BUILT_IN.items():
        if family.observation is None and getattr((env := registry.make(id)).observation_space, "shape", ()) == shape:
            return env, family
    return None, None


def shipped_folder(env: Environment) -> Path:
    """The run of `pretrained`. By `_observes_as`, a wrapper vouches that its arrays are another id's."""
    if (folder := families.part(env, "pretrained")) is not None:
        return SHIPPED / folder
    name, (other, family) = env.id or "this environment", _taking(getattr(env.observation_space, "shape", None))
    if other is None or family is None:
        raise UsageError(_OWN_OBSERVATIONS)
    if not any(
        type(layer) is type(other) or getattr(layer, "_observes_as", None) == other.id for layer in env._wrapper_chain()
    ):
        raise UsageError(f"{_OWN_OBSERVATIONS}, and the numbers of {name} are not those of {other.id}")
    if not alike(env.action_space, other.action_space):
        raise UsageError(
            f"{PRETRAINED} takes the actions of {other.id}, {other.action_space}, "
            f"and this environment takes {env.action_space}"
        )
    return SHIPPED / str(family.pretrained)


def load_policy(
    run: Location, *, greedy: bool = False, network: nn.Module | None = None, env: Environment | None = None
) -> Policy:
    """Loads a trained agent.

    Args:
        run: A run's folder, finished or not. The string "pretrained" gives the agents that ship with the package; for
            a folder of that name, pass a `Path`.
        greedy: Make each choice by its likeliest option. By default the agent samples, as it did in training.
        network: The network of a run that had one of your own.
        env: The environment that the agent is for. A network or a `pretrained` that was registered for it is used.

    Returns:
        A policy for `evaluate`, `compare`, `rollout` or `render`.

    Raises:
        ValueError: The folder holds no run or a damaged one, or the run's own network was not given.
    """
    require_environment(env)
    require_network(network)
    if run == PRETRAINED and network is None:
        if env is None:
            return Pretrained(greedy)
        run = shipped_folder(env)
    folder = RunFolder(run)
    recipe = folder.read_recipe()
    network = stored_network(recipe, folder.path, env) if network is None else network
    weights = checkpoint.under(checkpoint.read(folder.checkpoint), "weights")
    if not weights or not all(np.isfinite(array).all() for array in weights.values()):
        raise UsageError(f"the checkpoint {folder.checkpoint} is damaged (its weights are missing or not finite)")
    return Agent(weights, network, greedy, f"the agent in {folder.path}")
