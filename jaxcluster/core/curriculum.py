"""The contract of a curriculum, and what an environment declares for one."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any

import jax


@dataclasses.dataclass(frozen=True)
class Dial:
    """One kind of difficulty, from calm (0) through the run's own parameters (1) to harsh (2)."""

    name: str
    moves: tuple[str, ...]  # names of parameters
    signal: Callable[[Any], tuple[jax.Array, jax.Array]]  # last state -> successes, trials
    harder_above: float
    easier_below: float


class Curriculum(abc.ABC):
    """Sets the difficulty of new episodes from the finished ones, through pure methods."""

    overrides: tuple[str, ...] = ()
    """Parameters whose given value is ignored."""

    def init(self) -> Any:
        return ()

    def measure(self, last_state: Any) -> Any:
        """What `update` needs to know of one episode, from its unwrapped last state."""
        return ()

    def update(self, state: Any, measures: Any, finished: jax.Array) -> Any:
        """The next state. `measures` has a leading axis, whose entries count where `finished` is true."""
        return state

    @abc.abstractmethod
    def draw(self, key: jax.Array, state: Any, params: Any) -> dict[str, jax.Array]:
        """The changes to `params` for one new episode."""

    def report(self, state: Any) -> dict[str, jax.Array]:
        """Scalars to log."""
        return {}
