"""The policy contract."""

import abc
from typing import Any

import jax

from jaxcluster.core.spaces import Space

PRETRAINED = "pretrained"  # the name of the agents that ship with the package


def action_mask_of(observation: Any) -> Any:
    """The field or entry `action_mask`, which limits a `Discrete` action; True if there is none."""
    entries = observation if isinstance(observation, dict) else {}
    return getattr(observation, "action_mask", entries.get("action_mask", True))


class Policy(abc.ABC):
    """Chooses the actions of one episode, through pure methods.

    A policy that is also a pytree (derive it from `Params` too) has its numbers traced, so that
    changing them compiles nothing.
    """

    privileged = False
    """If true, `init` and `act` are given the unwrapped state in place of the observation."""

    @property
    def advantage(self) -> str:
        """What it knows that an agent does not, for the tables."""
        return "sees hidden state" if self.privileged else ""

    def init(self, observation: Any) -> Any:
        """The memory at the start of an episode."""
        return ()

    @abc.abstractmethod
    def act(self, key: jax.Array, memory: Any, observation: Any) -> tuple[Any, Any]:
        """The next memory, and an action."""


def require_suited(policy: Policy, env: Any) -> None:
    """Lets a policy that is made for certain environments refuse another, through a method `_require_suited(env)`."""
    if check := getattr(policy, "_require_suited", None):
        check(env)


@jax.tree_util.register_static
class UniformPolicy(Policy):
    """Samples the action space: the `random` baseline of an environment that names no other."""

    def __init__(self, space: Space) -> None:
        self.space = space

    def act(self, key: jax.Array, memory: Any, observation: Any) -> tuple[Any, Any]:
        return memory, self.space.sample(key)
