"""The policy contract."""

import abc
import os
from collections.abc import Mapping
from typing import Any, TypeVar

import jax

from jaxcluster.core.errors import UsageError
from jaxcluster.core.generic import Generic
from jaxcluster.core.spaces import Space
from jaxcluster.core.trees import select

PRETRAINED = "pretrained"  # the name of the agents that ship with the package

ObservationT = TypeVar("ObservationT")
ActionT = TypeVar("ActionT")


def action_mask_of(observation: Any) -> Any:
    """The field or entry `action_mask`, which limits a `Discrete` action; True if there is none."""
    entries = observation if isinstance(observation, dict) else {}
    return getattr(observation, "action_mask", entries.get("action_mask", True))


class Policy(abc.ABC, Generic[ObservationT, ActionT]):
    """Chooses the actions of one episode, through pure methods.

    A policy that also derives from `Params` has its constants traced: changing them compiles nothing, and `tune` can
    search them. The type arguments, as in `Policy[Observation, Action]`, are optional.
    """

    privileged = False
    """If true, `init` and `act` are given the unwrapped state in place of the observation."""

    costly = False
    """If true, an action costs far more than a step, so the `regret` curriculum and the robustness map leave it out."""

    @property
    def advantage(self) -> str:
        """What it knows that an agent does not, in a few words for the tables."""
        return "sees hidden state" if self.privileged else ""

    def init(self, observation: ObservationT) -> Any:
        """Starts an episode.

        Args:
            observation: The episode's first.

        Returns:
            The policy's memory, which is any pytree of arrays. By default it is empty.
        """
        return ()

    @abc.abstractmethod
    def act(self, key: jax.Array, memory: Any, observation: ObservationT) -> tuple[Any, ActionT]:
        """Chooses one action.

        Args:
            key: A random key for this step alone.
            memory: What `init` or the last call returned.
            observation: Of one episode, with no batch axis.

        Returns:
            The next memory, with the same shapes and dtypes as `memory`, and the action.
        """


def restarted(policy: Policy, done: jax.Array, memory: Any, observation: Any) -> Any:
    """The memory after a step: that of `init` if an episode is `done`. A method `_restarted_memory` may be quicker."""
    if quicker := getattr(policy, "_restarted_memory", None):
        return quicker(done, memory, observation)
    return select(done, policy.init(observation), memory)


def rivals(baselines: Mapping[str, Policy]) -> dict[str, Policy]:
    """The baselines to set an agent against in bulk: none that is costly, and privileged ones only if all are."""
    cheap = {name: policy for name, policy in baselines.items() if not policy.costly}
    return {name: policy for name, policy in cheap.items() if not policy.privileged} or cheap


def require_suited(policy: Policy, env: Any) -> None:
    """Lets a policy that is made for certain environments refuse another, through a method `_require_suited(env)`."""
    if isinstance(policy, str | os.PathLike | type):
        raise UsageError(
            f"expected an instance of Policy, such as env.baselines[name] or load_policy(run), not {policy!r}; "
            "`compare` takes names too"
        )
    if check := getattr(policy, "_require_suited", None):
        check(env)


@jax.tree_util.register_static
class UniformPolicy(Policy):
    """Samples the action space: the `random` baseline of an environment that names no other."""

    def __init__(self, space: Space) -> None:
        self.space = space

    def act(self, key: jax.Array, memory: Any, observation: Any) -> tuple[Any, Any]:
        return memory, self.space.sample(key)
