"""The contract of a curriculum, and what an environment declares for one."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float32, Int32

from jaxcluster.core.errors import UsageError
from jaxcluster.core.frozen import normalize_fields


@dataclasses.dataclass(frozen=True)
class Dial:
    """One kind of difficulty, which an environment lists in its `dials`.

    A dial runs from the preset `calm` (0) through the run's own parameters (1) to the preset `harsh` (2). In between,
    its parameters lie on straight lines. Integers are rounded, and a boolean changes halfway.

    >>> Dial("failure", ["failure_probability", "repair_steps"]).moves
    ('failure_probability', 'repair_steps')

    Attributes:
        name: What logs, grids and reports call it.
        moves: The names of the parameters that it moves. Each must be a traced scalar.
        signal: Only for the `adaptive` curriculum. From an episode's last state, it gives a count of successes and
            a count of trials. Without one, `adaptive` draws this dial uniformly.
        harder_above: The rate of success above which `adaptive` turns the dial up.
        easier_below: The rate of success below which `adaptive` turns it down.
    """

    name: str
    moves: Sequence[str]
    signal: Callable[[Any], tuple[jax.Array, jax.Array]] | None = None
    harder_above: float = 0.8
    easier_below: float = 0.7

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.isidentifier():
            raise UsageError(f"a dial's name is one word, such as 'failure', not {self.name!r}")
        moves = tuple(self.moves) if isinstance(self.moves, list | tuple) else (self.moves,)
        if not moves or not all(isinstance(name, str) for name in moves):
            raise UsageError(f"the dial {self.name} needs the names of the parameters it moves, not {self.moves!r}")
        if self.signal is not None and not callable(self.signal):
            raise UsageError(f"the signal of the dial {self.name} must be a function of a state, not {self.signal!r}")
        if self.easier_below > self.harder_above:
            raise UsageError(
                f"easier_below ({self.easier_below}) of the dial {self.name} "
                f"must not exceed harder_above ({self.harder_above})"
            )
        normalize_fields(self, moves=moves)


class Level(struct.PyTreeNode):
    """What a curriculum chooses for one episode. Whatever it leaves out is as in the run's own parameters.

    Attributes:
        dials: A position from 0 (calm) to 2 (harsh) for each of the environment's dials, of shape [dials].
        params: New values of parameters, by name. They are applied after the dials.
        seed: A uint32 that fixes all of the episode's luck. `rollout(env, policy, jax.random.key(seed), params)`
            then meets the same episode. Without it the episode is a new one.
        tag: Any arrays that the curriculum wants back when the episode has finished, such as a place in a buffer.
    """

    dials: Any = None
    params: dict[str, Any] = struct.field(default_factory=dict)
    seed: Any = None
    tag: Any = None


class Outcomes(struct.PyTreeNode):
    """The episodes that finished in one rollout.

    Shapes must be static, so every array has an entry for each step of each episode, in order of time. Only the
    entries where `finished` is true count. An episode that `growing_episodes` cut short has not finished.

    Attributes:
        finished: Whether an episode finished here, of shape [entries].
        level: The `Level` that `draw` gave it, with [entries] as the first axis of every array.
        returns: Its undiscounted return, in the reward that the agent is trained on.
        lengths: Its number of steps.
        metrics: The environment's metrics, by name.
        value_error: The mean over its steps of the positive part of the advantage, in the reward's units: how much
            better it went than the critic expected.
        measures: What `Curriculum.measure` made of its last state.
    """

    finished: Bool[Array, " entries"]
    level: Level
    returns: Float32[Array, " entries"]
    lengths: Int32[Array, " entries"]
    metrics: dict[str, Array]
    value_error: Float32[Array, " entries"]
    measures: Any

    def mean(self, values: Any, otherwise: Any = 0.0) -> Float32[Array, ""]:
        """The mean of `values`, of shape [entries], over the finished episodes; `otherwise` if there are none."""
        count, total = self.finished.sum(dtype=jnp.float32), jnp.where(self.finished, values, 0).sum(dtype=jnp.float32)
        return jnp.where(count > 0, total / jnp.maximum(count, 1), otherwise)


class Curriculum(abc.ABC):
    """Chooses the level of each training episode, and learns from those that finish. Only `draw` is required.

    The methods are compiled into the training loop, so they must be pure functions of JAX arrays. All that changes
    belongs in the state, which is saved with every checkpoint. A run records the class's name and, for a dataclass,
    its fields.

    Attributes:
        overrides: The parameters whose given value it ignores. A run that changes one of them is refused.
        follows_episodes: Set it to False if `update` reads neither `level` nor `value_error`. They are then None,
            and training does not keep them.
    """

    overrides: tuple[str, ...] = ()
    follows_episodes: bool = True

    def init(self, key: jax.Array, params: Any) -> Any:
        """The first state, as a pytree of arrays.

        Args:
            key: A random key, which follows from the run's seed.
            params: The run's own parameters.
        """
        return ()

    @abc.abstractmethod
    def draw(self, key: jax.Array, state: Any, params: Any) -> Level:
        """The level of one new episode.

        It runs for every episode in every step, so keep it light, and do any sorting or searching in `update`.

        Args:
            key: A random key of this episode's own.
            state: The curriculum's state as the rollout began.
            params: The run's own parameters.
        """

    def measure(self, last_state: Any) -> Any:
        """Arrays that `update` needs beyond the metrics, from the unwrapped last state of one episode."""
        return ()

    def update(self, key: jax.Array, state: Any, outcomes: Outcomes, params: Any) -> Any:
        """The state after one rollout, with the same structure, shapes and dtypes.

        Args:
            key: A random key of this update's own.
            state: The curriculum's state.
            outcomes: The episodes that finished, on all devices. There may be none.
            params: The run's own parameters.
        """
        return state

    def report(self, state: Any) -> dict[str, jax.Array]:
        """Scalars for the run's log, by name."""
        return {}


class DifficultyRule(abc.ABC):
    """An environment's own rule of difficulty, which needs only a measure of each episode and so also runs outside
    training. As an environment's `controller`, it is what the `adaptive` curriculum follows.
    """

    overrides: tuple[str, ...] = ()
    """Parameters whose given value is ignored."""

    @abc.abstractmethod
    def init(self) -> Any: ...

    @abc.abstractmethod
    def measure(self, last_state: Any) -> Any:
        """What `update` needs to know of one episode, from its unwrapped last state."""

    @abc.abstractmethod
    def update(self, state: Any, measures: Any, finished: jax.Array) -> Any:
        """The next state. `measures` has a leading axis, whose entries count where `finished` is true."""

    @abc.abstractmethod
    def draw(self, key: jax.Array, state: Any, params: Any) -> dict[str, jax.Array]:
        """The changes to `params` for one new episode."""

    @abc.abstractmethod
    def report(self, state: Any) -> dict[str, jax.Array]:
        """Scalars to log."""
