"""A run folder, opened for use from Python."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn

from jaxcluster.agents import curves, rebuild
from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.models import require_network
from jaxcluster.agents.policy import load_policy
from jaxcluster.agents.recipe import has_own_network, stored_config
from jaxcluster.agents.runs import RunFolder
from jaxcluster.core import families, registry, tables
from jaxcluster.core.environment import Environment, require_environment
from jaxcluster.core.errors import UsageError, argument
from jaxcluster.core.files import Location
from jaxcluster.core.policy import Policy
from jaxcluster.core.tables import Shown, Table

_ROWS = 8  # of the history that are printed


class Run(Shown):
    """A stored run, as `load_run` gives it. It prints as a summary of its log.

    `env`, `params` and `policy` are built when they are first read, so the rest is there even if they cannot be.

    Attributes:
        path: The folder.
        config: The training settings.
        history: The rows of its log, oldest first.
    """

    def __init__(self, folder: RunFolder, env: Environment | None, network: nn.Module | None, greedy: bool) -> None:
        self._recipe, self._env, self._network, self._greedy = folder.read_recipe(), env, network, greedy
        self.path: Path = folder.path
        self.config: TrainConfig = TrainConfig().replace(**stored_config(self._recipe))
        self.history: list[dict[str, Any]] = folder.history()

    @functools.cached_property
    def env(self) -> Environment:
        """The environment, with the run's options and with its own reward."""
        if self._env is not None:
            return self._env
        try:
            return rebuild.as_trained(self._recipe)[0]
        except UsageError as error:
            raise UsageError(f"{self.path} needs its environment as {argument('env')} ({error})") from error

    @functools.cached_property
    def params(self) -> Any:
        """The run's own parameters, around which any curriculum moved."""
        return rebuild.params_of(self._recipe, self.env)

    @functools.cached_property
    def policy(self) -> Policy:
        """The agent at the last checkpoint."""
        id = families.canonical(str(self._recipe["env"]["id"]))
        may_be_registered = self._env is not None or id in registry.env_ids()
        needs_env = self._network is None and has_own_network(self._recipe) and may_be_registered
        return load_policy(self.path, greedy=self._greedy, network=self._network, env=self.env if needs_env else None)

    def tables(self) -> Sequence[Table]:
        steps = self.history[-1].get("steps", 0) if self.history else 0
        title = f"{self.path}: {self._recipe['env']['id']}, {steps:,} of {self.config.steps:,} steps"
        scored = [row for row in self.history if any(name.startswith(curves.PREFIX) for name in row)] or self.history
        shown = scored[:: -max(1, len(scored) // _ROWS)][::-1]
        names = ["steps", "return", *dict.fromkeys(n for row in shown for n in row if n.startswith(curves.PREFIX))]
        rows = [["" if row.get(name) is None else tables.value(row[name]) for name in names] for row in shown]
        return [Table(["steps", "return in training", *names[2:]], rows, left=(), title=title)]


def load_run(
    run: Location, *, env: Environment | None = None, network: nn.Module | None = None, greedy: bool = False
) -> Run:
    """Opens a run, finished or not. It imports no code that the run names.

    Args:
        run: The folder of a run, or of a member of a sweep.
        env: The environment, if the run had a wrapper, data in memory, or a class that is not registered.
        network: The network, if the run had one of your own that is not registered for its environment.
        greedy: Its policy makes each choice by the likeliest option.

    Returns:
        The run, with `env`, `params`, `config`, `policy` and `history`.

    Raises:
        ValueError: The folder holds no run, or a damaged one.
    """
    require_environment(env)
    require_network(network)
    return Run(RunFolder(run), env, network, greedy)
