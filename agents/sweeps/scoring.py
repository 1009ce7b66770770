"""Scoring a member's agent, with the episodes that `jaxcluster evaluate` would play."""

from typing import Any

import numpy as np

from jaxcluster.agents import checkpoint
from jaxcluster.agents.policy import Agent
from jaxcluster.agents.sweeps.folder import MemberFolder
from jaxcluster.agents.sweeps.tasks import Task
from jaxcluster.core import files, metrics
from jaxcluster.core.evaluation import evaluate


def _play(task: Task, folder: MemberFolder, episodes: int, seed: int) -> dict[str, np.ndarray]:
    """On several presets, each figure of an episode is its mean over them, and NAME/PRESET holds the parts."""
    agent = Agent(checkpoint.under(checkpoint.read(folder.checkpoint), "weights"), task.learner.network)
    played = {
        preset: evaluate(task.scored_env, agent, episodes, seed, params).columns()
        for preset, params in task.scored_params.items()
    }
    if "" in played:
        return played[""]
    names = list(next(iter(played.values())))
    means = metrics.joined(list(played.values()))
    return means | {f"{name}/{preset}": columns[name] for name in names for preset, columns in played.items()}


def score(task: Task, folder: MemberFolder, scoring: dict[str, Any]) -> None:
    """Ends a member that has been trained."""
    columns = _play(task, folder, scoring["episodes"], scoring["seed"])
    if not np.isfinite(columns[scoring["metric"]]).all():
        return mark_diverged(folder, f"its {scoring['metric']} is not finite")
    checkpoint.save(folder.scores, {"scores": columns})
    outcome = {
        "status": "finished",
        "scored_on": task.scored_on,
        "means": {name: float(values.mean(dtype=np.float64)) for name, values in metrics.for_means(columns).items()},
    }
    files.write_json(folder.outcome, outcome)


def score_afresh(task: Task, folder: MemberFolder, scoring: dict[str, Any]) -> None:
    """On episodes that played no part in the ranking."""
    checkpoint.save(folder.fresh_scores, {"scores": _play(task, folder, scoring["episodes"], scoring["seed"] + 1)})


def mark_diverged(folder: MemberFolder, reason: str) -> None:
    files.write_json(folder.outcome, {"status": "diverged", "reason": reason})
