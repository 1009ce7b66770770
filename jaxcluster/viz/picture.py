"""What the picture of an episode must provide."""

import abc
from collections.abc import Mapping
from typing import Any, ClassVar

from jaxcluster.core.policy import Policy
from jaxcluster.viz.episode import Episode, Match, Step

Legend = dict[str, Any]


class Picture(abc.ABC):
    """One policy's episode. Time runs to the right on all of its axes."""

    limits: ClassVar[Mapping[str, int]] = {}  # on the environment's sizes
    headline: ClassVar[Mapping[str, str]] = {}  # for some metrics, a format that shows it in the title

    height: float  # inches

    def __init__(self, match: Match, policy: Policy) -> None:
        self.env: Any = match.env
        self.episode: Episode = match.play(policy, self.watch)

    @staticmethod
    @abc.abstractmethod
    def watch(step: Step) -> dict[str, Any]:
        """What to keep of each step. It is compiled with the step."""

    @abc.abstractmethod
    def draw(self, panel: Any) -> Legend: ...
