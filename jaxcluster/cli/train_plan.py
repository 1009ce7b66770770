"""What `jaxcluster train` is to run: the flags, on top of any run that is resumed, repeated or fine-tuned."""

import argparse
import dataclasses
import os
from pathlib import Path
from typing import Any

from jaxcluster.agents import TrainConfig, curriculum, rebuild, recipe
from jaxcluster.agents.config import OF_THE_NETWORK
from jaxcluster.agents.runs import RunFolder
from jaxcluster.agents.training import chosen_config
from jaxcluster.cli import building
from jaxcluster.cli.parsing import Settings, flag
from jaxcluster.core import registry
from jaxcluster.core.curriculum import Curriculum
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.settings import declarations
from jaxcluster.wrappers import CustomReward


@dataclasses.dataclass(frozen=True)
class Plan:
    env: Environment
    params: Any
    config: TrainConfig
    network: Any
    curriculum: Curriculum | None  # the user's own
    init_from: str | Path | None


def make_plan(arguments: argparse.Namespace, settings: Settings) -> Plan:
    source, stored = _earlier_run(arguments)
    typed = {name: value for name in declarations(TrainConfig) if (value := getattr(arguments, name)) is not None}
    env, params = building.environment(arguments.id, arguments.preset, settings, stored)
    repeated = bool(arguments.config or arguments.resume)
    parent = stored if stored and not repeated and not recipe.has_own_network(stored) else None
    config = chosen_config(env, typed, stored if repeated else None, parent)
    own_curriculum = curriculum.own_of(env, arguments.curriculum)
    _refuse_ignored(arguments, typed, curriculum.choose(env, config, own_curriculum), config)

    network = building.network(arguments.network, env)
    if stored and network is None:
        unchanged = typed.keys().isdisjoint(OF_THE_NETWORK) and rebuild.is_of(stored, env.id)
        if unchanged or recipe.has_own_network(stored):
            network = recipe.stored_network(stored, source, env)
    if arguments.reward:
        env = CustomReward(env, registry.import_function(arguments.reward))
    return Plan(env, params, config, network, own_curriculum, _parent(arguments, stored or {}))


def _earlier_run(arguments: argparse.Namespace) -> tuple[Path | None, dict[str, Any] | None]:
    """The run that supplies whatever was not typed, and what it supplies."""
    if arguments.resume and arguments.out is None:
        raise UsageError("--resume needs the folder of the run: add --out DIR")
    source = arguments.config or (arguments.out if arguments.resume else None)
    if source is None:
        if arguments.init_from is None:
            return None, None
        return arguments.init_from, RunFolder(arguments.init_from).read_recipe()

    stored = RunFolder(source.parent if source.name == "config.json" else source).read_recipe()
    if stored["env"]["wrappers"]:
        raise UsageError(f"{source} was trained from Python, inside {stored['env']['wrappers']}; run it from there")
    if stored["env"]["reward"] and not arguments.reward:
        raise UsageError(
            f"{source} has a reward of its own, and a run never imports code by itself; "
            f"name it with --reward {stored['env']['reward']}"
        )
    return source, stored


def _parent(arguments: argparse.Namespace, stored: dict[str, Any]) -> str | Path | None:
    """The run whose agent to start from."""
    typed, recorded = arguments.init_from, stored.get("init_from")
    if typed and arguments.resume and os.path.abspath(typed) != recorded:
        raise UsageError(f"cannot resume {arguments.out} with --init-from {typed}: it did not start from there")
    if recorded and not (typed or arguments.resume or RunFolder(recorded).config.exists()):
        raise UsageError(f"{arguments.config} started from {recorded}, which is gone; name its place with --init-from")
    return typed or recorded


def _refuse_ignored(
    arguments: argparse.Namespace, typed: dict[str, Any], chosen: Curriculum, config: TrainConfig
) -> None:
    for name in typed:
        if arguments.network and name in OF_THE_NETWORK:
            raise UsageError(f"{flag(name)} is of the built-in network, and has no effect with --network")
        if name.endswith("_horizon") and not config.growing_episodes:
            raise UsageError(f"{flag(name)} has no effect without --growing-episodes")
        if name == "pool_share" and not config.self_play:
            raise UsageError(f"{flag(name)} has no effect without --self-play")
        if not curriculum.reads(chosen, name):
            raise UsageError(f"{flag(name)} {curriculum.unread(name)}")
