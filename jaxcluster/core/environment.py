"""The environment contract."""

import abc
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxcluster.core.curriculum import Curriculum, Dial
from jaxcluster.core.policy import Policy, UniformPolicy
from jaxcluster.core.settings import NoParams
from jaxcluster.core.spaces import Space
from jaxcluster.core.trees import select


class TimeStep(struct.PyTreeNode):
    """What `reset` and `step` report. The defaults describe the start of an episode."""

    observation: Any
    reward: Any = np.float32(0)
    terminated: Any = np.False_  # the episode ended by its own rules: nothing more can be earned
    truncated: Any = np.False_  # it was cut short, and what would have followed still has value
    info: dict[str, Any] = struct.field(default_factory=dict)
    elapsed: Any = np.float32(1)  # simulated time that the step took: the discount's exponent
    decision: Any = np.True_  # false when the next action will be ignored

    @property
    def done(self) -> jax.Array:
        return jnp.logical_or(self.terminated, self.truncated)


class Environment(abc.ABC):
    """One episode as pure functions; callers add `jit`, `vmap` and `scan`.

    An instance holds the static options and never changes, since compiled code is cached by it.
    All that may change without compiling is in `params`. A finished state is absorbing, with
    reward 0, and an illegal action never raises. `jaxcluster.testing.check_env` tests all this.
    """

    id: str | None = None
    """The versioned id, which `make` sets."""

    _options: Mapping[str, Any] | None = None  # what `make` built it from, defaults included
    _digests: Mapping[str, str] | None = None  # of the files that those options named, as they then were

    truncates = True
    """Set it to False if `truncated` is never true, and training saves a pass of the critic."""

    max_steps: int
    """No episode is longer."""

    evaluation_episodes = 1024
    """How many episodes the commands play, unless they are told."""

    _cpu_tile = 256  # episodes whose states fit in a CPU's cache together

    notes: tuple[str, ...] = ()
    """What the user should know of its options and files. The commands print these."""

    @property
    @abc.abstractmethod
    def observation_space(self) -> Space: ...

    @property
    @abc.abstractmethod
    def action_space(self) -> Space: ...

    @abc.abstractmethod
    def reset(self, key: jax.Array, params: Any) -> tuple[Any, TimeStep]: ...

    @abc.abstractmethod
    def step(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, TimeStep]: ...

    def restart(self, key: jax.Array, state: Any, timestep: TimeStep, params: Any) -> tuple[Any, TimeStep]:
        """Where `timestep` ends an episode, the next one's state and observation; its reward and flags stay.

        Auto-reset calls this after every step, so an environment may override it with a quicker way.
        """
        fresh_state, fresh = self.reset(key, params)
        state, observation, decision = select(
            timestep.done,
            (fresh_state, fresh.observation, fresh.decision),
            (state, timestep.observation, timestep.decision),
        )
        return state, timestep.replace(observation=observation, decision=decision)

    def evaluation_params(self, params: Any, episode: jax.Array) -> Any:
        """The parameters of `reset` in episode number `episode` of `evaluate`: where held-out data is chosen."""
        return params

    def metrics(self, state: Any) -> dict[str, jax.Array]:
        """Named scalars that describe an episode, from its last state."""
        return {}

    def critic_potential(self, state: Any, params: Any) -> jax.Array | None:
        """An estimate of the return that is still to come, from the whole state; None if there is none.

        Training adds it to the critic's value, so that a choice gets its credit at once. No policy sees it, and
        no reported return includes it. A poor estimate slows learning, but does not change which policy is best.
        """
        return None

    def critic_features(self, state: Any, params: Any) -> Any:
        """Arrays near the unit range for the critic alone to read in training; None if there are none."""
        return None

    @property
    def default_params(self) -> Any:
        return NoParams()

    @property
    def presets(self) -> Mapping[str, Any]:
        return {"default": self.default_params}

    @property
    def baselines(self) -> Mapping[str, Policy]:
        return {"random": UniformPolicy(self.action_space)}

    @property
    def dials(self) -> tuple[Dial, ...]:
        """What the curriculum may move between the presets `calm` and `harsh`."""
        return ()

    @property
    def controller(self) -> Curriculum | None:
        """The environment's own curriculum, which training uses in place of dials."""
        return None

    @property
    def training_defaults(self) -> Mapping[str, Any]:
        """Training settings that suit it better than those of `TrainConfig`. What the user names comes first."""
        return {}

    @property
    def unwrapped(self) -> "Environment":
        return self

    def unwrap_state(self, state: Any) -> Any:
        """The state of `self.unwrapped` within `state`."""
        return state

    def episodic(self, *, own_reward: bool = False) -> "Environment":
        """This environment without auto-reset; with `own_reward`, also without a replaced reward."""
        return self
