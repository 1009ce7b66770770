"""What an environment declares if an adversary plays in it too."""

import abc
import copy
import dataclasses
import os
from typing import Any, Self

from jax.typing import ArrayLike

from jaxcluster.core import registry
from jaxcluster.core.catalogue import Family
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, argument, unknown
from jaxcluster.core.policy import PRETRAINED, Policy

OPTION = "adversary"  # the option of `make` that an environment with a game has
_LOADER = "jaxcluster.agents.adversaries:load_adversary"


class AdversarySide(Environment):
    """A game as the adversary meets it: an environment that holds a frozen scheduler, with minus its reward.

    Attributes:
        env: The scheduler's environment.
        scheduler: The policy that plays in it.
        scheduler_name: What a run records that policy as.
    """

    def __init__(self, env: Environment, scheduler: Policy, family: Family) -> None:
        self.env, self.scheduler, self._family = env, scheduler, family
        self.id, self.scheduler_name = env.id, type(scheduler).__name__

    def of(self, scheduler_name: str) -> Self:
        """A copy that knows its scheduler by this name."""
        named = copy.copy(self)
        named.scheduler_name = scheduler_name
        return named

    @property
    def default_params(self) -> Any:
        return self.env.default_params

    @property
    def presets(self) -> Any:
        return self.env.presets


class Game(abc.ABC):
    """The adversary's place in an environment. `attack` and self-play need nothing else of it.

    The policies that its methods are given may hold traced values, so that they can be called within `jit`.
    """

    scripts: tuple[str, ...]
    """The names of the scripted adversaries."""

    @abc.abstractmethod
    def scripted(self, name: str, params: Any) -> Any:
        """`params`, changed so that the environment's own adversaries all follow one of the `scripts`."""

    @abc.abstractmethod
    def against(self, adversary: Policy, share: ArrayLike | None = None) -> Environment:
        """The scheduler's environment with this adversary in it.

        Args:
            adversary: A policy for `adversary_side`.
            share: If given, only some episodes meet it, and the others meet the scripts. This is their share when
                the curriculum's adversarial dial is at its top, and it falls to 0 with the dial.
        """

    @abc.abstractmethod
    def adversary_side(self, scheduler: Policy) -> AdversarySide:
        """The environment in which an adversary learns to harm this scheduler."""


@dataclasses.dataclass(frozen=True, eq=False)
class Opponent:
    """The arguments of `Game.against`, in a form that is hashed by identity, as part of an environment must be."""

    policy: Policy
    share: ArrayLike | None = None


def game_of(env: Environment, purpose: str) -> Game:
    """The game that `env` declares, which `purpose` needs."""
    if (game := env.episodic()._game) is not None:
        if getattr(env.unwrapped, OPTION, None) is not None:
            raise UsageError(f"{purpose} brings its own adversary, so leave {argument(OPTION)} out")
        return game
    if env.unwrapped._game is not None:
        raise UsageError(f"{purpose} needs {env.id} itself, without a wrapper or another reward")
    raise UsageError(
        f"{purpose} needs an environment with an adversary, such as Trust-v1; {env.id or 'this one'} has none"
    )


def opponent_of(given: Any, game: Game, scheduler: Policy) -> Opponent | str | None:
    """What the option `adversary` stands for: nothing, one of the game's scripts, or a policy.

    `scheduler` is any policy for the environment, and only serves to build the adversary's side of it.
    """
    if given is None or isinstance(given, Opponent):
        return given
    if isinstance(given, Policy):
        return Opponent(given)
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"{argument(OPTION)} must be a name, a run's folder or an instance of Policy, not {given!r}")
    names = [*game.scripts, PRETRAINED]
    if given in names and os.path.exists(given):
        raise UsageError(f"{given} is both an adversary's name and a path; write ./{given}, or work in another folder")
    if given in game.scripts:
        return str(given)
    if given == PRETRAINED or isinstance(given, os.PathLike) or os.path.exists(given) or os.sep in given:
        return Opponent(registry.import_object(_LOADER)(given, game.adversary_side(scheduler)))
    if ":" in given:
        raise UsageError(
            f"the adversary {given} is code, which a run or an option never imports by itself; "
            f"give it again as {argument(OPTION)}, in Python as the object"
        )
    raise unknown(OPTION, given, names)
