"""What the picture of an episode must provide."""

import abc
from collections.abc import Mapping
from typing import Any, ClassVar

from jaxcluster.core.policy import Policy
from jaxcluster.viz.episode import Episode, Match, Step

Legend = dict[str, Any]


class Picture(abc.ABC):
    """One policy's episode, for `render`. Derive from it, and give the class to `register`.

    Let time run to the right on all of its axes, so that a GIF can unveil it. All panels get the same scales.

    Attributes:
        env: The environment.
        episode: What was played, with the frames that `watch` kept.
        height: Of its panel, in inches.
        headline: For some metrics, a format that shows it in the panel's title, such as "{:.0%} done".
        limits: For some options of the environment, the largest value that can be drawn.
    """

    limits: ClassVar[Mapping[str, int]] = {}
    headline: ClassVar[Mapping[str, str]] = {}

    height: float = 3.0

    def __init__(self, match: Match, policy: Policy) -> None:
        self.env: Any = match.env
        self.episode: Episode = match.play(policy, self.watch)

    @staticmethod
    @abc.abstractmethod
    def watch(step: Step) -> dict[str, Any]:
        """Says what to keep of a step. It is compiled with the step, so it must be a pure JAX function.

        Args:
            step: The states before and after, the action and the timestep.

        Returns:
            Named arrays, which `episode.frames` then holds for all steps.
        """

    @abc.abstractmethod
    def draw(self, panel: Any) -> Legend | None:
        """Draws `self.episode`.

        Args:
            panel: A matplotlib `SubFigure`. Make its axes with `panel.subplots()`.

        Returns:
            Labels with their artists, for the legend below all panels; or None.
        """
