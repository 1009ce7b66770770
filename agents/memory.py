"""Networks that keep notes of what they have seen and done.

The notes follow fixed rules, and the network is called on the pair (observation, notes). So PPO needs no recurrence:
in training the notes are part of the environment.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax

from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.trees import select
from jaxcluster.wrappers import Wrapper

_UNOBSERVED = "notes before the observation"


def _unchanged(notes: Any, _: Any) -> Any:
    return notes


class Memory(NamedTuple):
    """Fixed rules by which an agent keeps notes of an episode. The notes are any pytree of arrays.

    A network that has these as its `memory_rules` is called on the pair (observation, notes).

    Attributes:
        first: From an episode's first observation, the notes. `observing` that observation must not change them.
        observing: From the notes and a new observation, the notes that the network then reads.
        acting: From the notes and the action that was chosen, the next notes.
    """

    first: Callable[[Any], Any]
    observing: Callable[[Any, Any], Any] = _unchanged
    acting: Callable[[Any, Any], Any] = _unchanged


def memory_of(network: nn.Module) -> Memory | None:
    return getattr(network, "memory_rules", None)


class Remembering(nn.Module):
    """A network with the memory that was registered for its environment."""

    network: nn.Module
    memory_rules: Memory

    def __call__(self, seen: tuple[Any, Any]) -> Any:
        return self.network(seen)


class WithNotes(Wrapper):
    informs_critic = True

    def __init__(self, env: Environment, memory: Memory) -> None:
        super().__init__(env)
        self._memory = memory

    def reset(self, key: jax.Array, params: Any) -> tuple[Any, TimeStep]:
        state, timestep = self.env.reset(key, params)
        notes = self._memory.first(timestep.observation)
        return _joined(state, timestep.replace(info={**timestep.info, _UNOBSERVED: notes}), notes)

    def step(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, TimeStep]:
        inner, timestep = self.env.step(key, state[0], action, params)
        notes = self._memory.acting(state[1], action)
        timestep = timestep.replace(info={**timestep.info, _UNOBSERVED: notes})
        return _joined(inner, timestep, self._memory.observing(notes, timestep.observation))

    def restart(self, key: jax.Array, state: Any, timestep: TimeStep, params: Any) -> tuple[Any, TimeStep]:
        """It observes afresh, so that a step which nothing else reads needs one observation and not two."""
        inner, timestep = self.env.restart(key, state[0], timestep.replace(observation=timestep.observation[0]), params)
        notes = select(timestep.done, self._memory.first(timestep.observation), timestep.info[_UNOBSERVED])
        return _joined(inner, timestep, self._memory.observing(notes, timestep.observation))

    def inner_state(self, state: Any) -> Any:
        return state[0]


def _joined(state: Any, timestep: TimeStep, notes: Any) -> tuple[Any, TimeStep]:
    return (state, notes), timestep.replace(observation=(timestep.observation, notes))


def as_seen_by(network: nn.Module, env: Environment) -> Environment:
    """`env`, whose observations are what `network` is called on."""
    return env if (memory := memory_of(network)) is None else WithNotes(env, memory)
