"""What a network is shown: the observation, or for one with memory a `Recollection`."""

from typing import Any

import flax.linen as nn

from jaxcluster.agents.networks import EntityNetwork
from jaxcluster.core.errors import UsageError
from jaxcluster.envs.trust.memory import Notes, Recollection
from jaxcluster.envs.trust.types import Observation


def blank(network: nn.Module, observation: Any) -> Any:
    """The memory at the start of an episode."""
    if not (isinstance(network, EntityNetwork) and network.remember):
        return ()
    if not isinstance(observation, Observation):
        raise UsageError("an agent that remembers needs the observation of Trust-v0")
    return Notes.blank(observation)


def shown(memory: Any, observation: Any) -> Any:
    return Recollection(observation, memory.after(observation)) if isinstance(memory, Notes) else observation


def first(network: nn.Module, observation: Any) -> Any:
    return shown(blank(network, observation), observation)


def kept(seen: Any) -> Any:
    """The memory within what was `shown`."""
    return seen.notes if isinstance(seen, Recollection) else ()
