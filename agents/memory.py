"""Networks that keep notes of their own actions.

Such a network has `first_notes()` and `next_notes(notes, action)`, which learn nothing, and is called on the pair
(observation, notes). So PPO needs no recurrence: in training the notes are part of the environment.
"""

from typing import Any

import jax

from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.trees import select
from jaxcluster.wrappers import Wrapper


def keeps_notes(network: Any) -> bool:
    return hasattr(network, "next_notes")


class _WithNotes(Wrapper):
    def __init__(self, env: Environment, network: Any) -> None:
        super().__init__(env)
        self._network = network

    def reset(self, key: jax.Array, params: Any) -> tuple[Any, TimeStep]:
        return _joined(*self.env.reset(key, params), self._network.first_notes())

    def step(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, TimeStep]:
        return _joined(*self.env.step(key, state[0], action, params), self._network.next_notes(state[1], action))

    def restart(self, key: jax.Array, state: Any, timestep: TimeStep, params: Any) -> tuple[Any, TimeStep]:
        notes, bare = select(timestep.done, self._network.first_notes(), state[1]), timestep.observation[0]
        return _joined(*self.env.restart(key, state[0], timestep.replace(observation=bare), params), notes)

    def inner_state(self, state: Any) -> Any:
        return state[0]


def _joined(state: Any, timestep: TimeStep, notes: Any) -> tuple[Any, TimeStep]:
    return (state, notes), timestep.replace(observation=(timestep.observation, notes))


def as_seen_by(network: Any, env: Environment) -> Environment:
    """`env`, whose observations are what `network` is called on."""
    return _WithNotes(env, network) if keeps_notes(network) else env
