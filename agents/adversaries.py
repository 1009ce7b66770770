"""Runs in which the agent is the adversary of a game: how they are recorded, rebuilt and loaded."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxcluster.agents.policy import load_policy, shipped_folder
from jaxcluster.agents.recipe import attacked_in, scheduler_record
from jaxcluster.agents.runs import RunFolder
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, argument
from jaxcluster.core.files import Location
from jaxcluster.core.game import AdversarySide, game_of
from jaxcluster.core.policy import PRETRAINED, Policy


def load_adversary(run: Location, side: AdversarySide) -> Policy:
    """The agent of a run of `attack`, or the adversary that ships for this game."""
    folder = shipped_folder(side) if run == PRETRAINED else Path(run)
    if attacked_in(RunFolder(folder).read_recipe()) is None:
        raise UsageError(f"{folder} holds a scheduler, and no adversary; train one against it with attack")
    return load_policy(folder)


def side_as_trained(recipe: Mapping[str, Any], env: Environment) -> AdversarySide:
    """The adversary's side of `env`, with the very scheduler that the run attacked."""
    record = attacked_in(recipe) or {}
    name = str(record.get("name"))
    if name in env.baselines:
        scheduler = env.baselines[name]
    elif name == PRETRAINED or Path(name).is_dir():
        scheduler = load_policy(name, greedy=bool(record.get("greedy")), env=env)
    else:
        raise UsageError(
            f"the run does not hold the scheduler that it attacked, {name}; give it as {argument('policy')}"
        )
    side = game_of(env, "an adversary's run").adversary_side(scheduler).of(name)
    if scheduler_record(side)["sha256"] != record.get("sha256"):
        raise UsageError(f"the scheduler that the run attacked, {name}, has changed since")
    return side
