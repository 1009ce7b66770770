"""The environment contract."""

import abc
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float32

from jaxcluster.core.catalogue import Family
from jaxcluster.core.curriculum import Curriculum, Dial, DifficultyRule
from jaxcluster.core.errors import UsageError
from jaxcluster.core.generic import Generic
from jaxcluster.core.policy import ActionT, ObservationT, Policy, UniformPolicy
from jaxcluster.core.settings import NoParams, cast_fields
from jaxcluster.core.spaces import Space
from jaxcluster.core.trees import select

StateT = TypeVar("StateT")
ParamsT = TypeVar("ParamsT")


def _scalar(value: ArrayLike) -> Any:
    """A default that is NumPy's, so that importing starts no backend."""
    return value


class TimeStep(struct.PyTreeNode, Generic[ObservationT]):
    """What `reset` and `step` report. The defaults describe the start of an episode.

    Attributes:
        observation: What the policy sees next.
        reward: What the step earned.
        terminated: The episode ended by its own rules, so nothing more can be earned.
        truncated: The episode was cut short, so what would have followed still has value.
        info: Named arrays, such as the terms of the reward. `reset` and `step` must give the same names.
        elapsed: The simulated time that the step took, which is the exponent of the discount.
        decision: False if the next action will be ignored. PPO then takes no policy loss on it.
    """

    observation: ObservationT
    reward: Float32[Array, ""] = _scalar(np.float32(0))
    terminated: Bool[Array, ""] = _scalar(np.False_)
    truncated: Bool[Array, ""] = _scalar(np.False_)
    info: dict[str, Any] = struct.field(default_factory=dict)
    elapsed: Float32[Array, ""] = _scalar(np.float32(1))
    decision: Bool[Array, ""] = _scalar(np.True_)

    @property
    def done(self) -> Bool[Array, ""]:
        """Whether the episode has ended, in either way."""
        return jnp.logical_or(self.terminated, self.truncated)


class Origin(NamedTuple):
    """What `make` built an environment from."""

    factory: Any
    options: Mapping[str, Any]  # defaults included
    digests: Mapping[str, str]  # of the files that those options named, as they then were


class Environment(abc.ABC, Generic[StateT, ObservationT, ActionT, ParamsT]):
    """One episode as pure functions; callers add `jit`, `vmap` and `scan`.

    An instance holds the static options and never changes, since compiled code is cached by it.
    All that may change without compiling is in `params`. A finished state is absorbing, with
    reward 0, and an illegal action never raises. `jaxcluster.testing.check_env` tests all this.
    The type arguments, as in `Environment[State, Observation, Action, MyParams]`, are optional.
    """

    id: str | None = None
    """The versioned id, which `make` sets."""

    _made_from: Origin | None = None
    _family: Family | None = None  # its parts, if it has no id to find them by

    truncates = True
    """Set it to False if `truncated` is never true, and training saves a pass of the critic."""

    max_steps: int
    """No episode is longer."""

    evaluation_episodes = 1024
    """How many episodes `compare`, `tune` and the commands play, unless they are told."""

    _cpu_tile = 256  # episodes whose states fit in a CPU's cache together

    notes: tuple[str, ...] = ()
    """What the user should know of its options and files. The commands print these."""

    def __post_init__(self, *_: Any) -> None:
        """Checks each `option`, if the environment is a dataclass. An override should call it."""
        cast_fields(self)

    @property
    @abc.abstractmethod
    def observation_space(self) -> Space:
        """The structure, shapes, dtypes and bounds of an observation."""

    @property
    @abc.abstractmethod
    def action_space(self) -> Space:
        """The same of an action."""

    @abc.abstractmethod
    def reset(self, key: jax.Array, params: ParamsT) -> tuple[StateT, TimeStep[ObservationT]]:
        """Starts one episode.

        Args:
            key: One random key. Use `jax.vmap` for a batch.
            params: The traced parameters, such as `default_params`.

        Returns:
            The state, which is any pytree of arrays, and a `TimeStep` with the first observation.
        """

    @abc.abstractmethod
    def step(
        self, key: jax.Array, state: StateT, action: ActionT, params: ParamsT
    ) -> tuple[StateT, TimeStep[ObservationT]]:
        """Advances one episode by one action.

        Args:
            key: A random key for this step alone.
            state: What `reset` or the last `step` returned.
            action: A member of `action_space`.
            params: The traced parameters.

        Returns:
            The next state, with the same shapes and dtypes as `state`, and what came of the action.
        """

    def restart(self, key: jax.Array, state: StateT, timestep: TimeStep, params: ParamsT) -> tuple[StateT, TimeStep]:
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

    def evaluation_params(self, params: ParamsT, episode: jax.Array) -> ParamsT:
        """The parameters of `reset` in episode number `episode` of `evaluate`: where held-out data is chosen."""
        return params

    def metrics(self, state: StateT) -> dict[str, jax.Array]:
        """Named scalars that describe an episode, from its last state."""
        return {}

    def critic_potential(self, state: StateT, params: ParamsT) -> jax.Array | None:
        """An estimate of the return that is still to come, from the whole state; None if there is none.

        Training adds it to the critic's value, so that a choice gets its credit at once. No policy sees it, and
        no reported return includes it. A poor estimate slows learning, but does not change which policy is best.
        """
        return None

    def critic_features(self, state: StateT, params: ParamsT) -> Any:
        """Arrays near the unit range for the critic alone to read in training; None if there are none."""
        return None

    def _rewards_by_part(self, before: StateT, action: ActionT, after: StateT, params: ParamsT) -> jax.Array | None:
        """Where an action is many choices side by side, what each of them earned in a step; None if that is unknown.

        A network that values each part is trained on these. `critic_features` is then [features, parts].
        """
        return None

    def _playout(self, policy: Policy) -> Callable[..., tuple[StateT, TimeStep[None], jax.Array]] | None:
        """A quicker way for `evaluate` to play `policy` on a CPU, if there is one, with the same outcome as `step`.

        It takes the policy, the parameters, the step to stop at, and a batch of episodes' keys and states. It gives
        the states, their flags with the whole return as the reward, and their lengths.
        """
        return None

    @property
    def default_params(self) -> ParamsT:
        """The traced parameters, as an instance of a `Params` class. By default there are none."""
        return cast(ParamsT, NoParams())

    @property
    def presets(self) -> Mapping[str, ParamsT]:
        """Parameters by name. An environment with `dials` needs `calm` and `harsh` among them."""
        return {"default": self.default_params}

    @property
    def baselines(self) -> Mapping[str, Policy]:
        """Scripted policies by name, with which agents are compared."""
        return {"random": UniformPolicy(self.action_space)}

    @property
    def dials(self) -> tuple[Dial, ...]:
        """What the curriculum may move between the presets `calm` and `harsh`."""
        return ()

    @property
    def controller(self) -> Curriculum | DifficultyRule | None:
        """The environment's own curriculum, which training uses in place of dials."""
        return None

    @property
    def _game(self) -> Any:
        """A `core.game.Game`, if an adversary plays in it too. `attack` and self-play need one."""
        return None

    @property
    def training_defaults(self) -> Mapping[str, Any]:
        """Training settings that suit it better than those of `TrainConfig`. What the user names comes first."""
        return {}

    @property
    def unwrapped(self) -> "Environment":
        """The environment inside all wrappers."""
        return self

    def unwrap_state(self, state: Any) -> Any:
        """The state of `self.unwrapped` within `state`."""
        return state

    def episodic(self, *, own_reward: bool = False) -> "Environment":
        """This environment without auto-reset; with `own_reward`, also without a replaced reward."""
        return self

    def _wrapper_chain(self) -> Iterator["Environment"]:
        """This environment and all that it wraps, outermost first."""
        yield self


def require_environment(env: Any) -> None:
    """Refuses an id or a class where an environment is due."""
    if isinstance(env, str | type):
        example = f"jaxcluster.make({env!r})" if isinstance(env, str) else f"{env.__name__}()"
        raise UsageError(f"expected an environment, such as {example}, not {env!r}")
