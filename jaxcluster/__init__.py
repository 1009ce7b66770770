"""GPU-cluster scheduling, with lying workers and failing hardware, as pure JAX functions.

Every name loads on first use, so importing the package is quick and starts no JAX backend.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jaxcluster.core import catalogue as _catalogue

if TYPE_CHECKING:
    from jaxcluster.agents.loading import load_run
    from jaxcluster.analysis.attacking import Attack, attack
    from jaxcluster.analysis.comparison import Comparison, compare
    from jaxcluster.analysis.grid import Grid, evaluate_grid
    from jaxcluster.analysis.replay import replay_trace
    from jaxcluster.analysis.results import Estimate
    from jaxcluster.analysis.suspicion import Suspects, suspects
    from jaxcluster.analysis.tuning import Tuning, tune
    from jaxcluster.core import spaces
    from jaxcluster.core.curriculum import Curriculum, Dial, Level, Outcomes
    from jaxcluster.core.environment import Environment, TimeStep
    from jaxcluster.core.evaluation import Evaluation, evaluate
    from jaxcluster.core.policy import Policy
    from jaxcluster.core.registry import env_ids, make, register
    from jaxcluster.core.settings import Params, file_option, option, param
    from jaxcluster.core.trajectory import Trajectory, rollout
    from jaxcluster.replay.result import ReplayResult
    from jaxcluster.viz.render import render
    from jaxcluster.viz.report import report

__version__ = "0.1.0"

__all__ = [
    "Attack",
    "Comparison",
    "Curriculum",
    "Dial",
    "Environment",
    "Estimate",
    "Evaluation",
    "Grid",
    "Level",
    "Outcomes",
    "Params",
    "Policy",
    "ReplayResult",
    "Suspects",
    "TimeStep",
    "Trajectory",
    "Tuning",
    "__version__",
    "attack",
    "compare",
    "env_ids",
    "evaluate",
    "evaluate_grid",
    "file_option",
    "load_run",
    "make",
    "option",
    "param",
    "register",
    "render",
    "replay_trace",
    "report",
    "rollout",
    "spaces",
    "suspects",
    "tune",
]

_NAMES_IN = {
    "agents.loading": ["load_run"],
    "analysis.attacking": ["Attack", "attack"],
    "analysis.comparison": ["Comparison", "compare"],
    "analysis.grid": ["Grid", "evaluate_grid"],
    "analysis.replay": ["replay_trace"],
    "analysis.results": ["Estimate"],
    "analysis.suspicion": ["Suspects", "suspects"],
    "analysis.tuning": ["Tuning", "tune"],
    "core.curriculum": ["Curriculum", "Dial", "Level", "Outcomes"],
    "core.environment": ["Environment", "TimeStep"],
    "core.evaluation": ["Evaluation", "evaluate"],
    "core.policy": ["Policy"],
    "core.registry": ["env_ids", "make", "register"],
    "core.settings": ["Params", "file_option", "option", "param"],
    "core.trajectory": ["Trajectory", "rollout"],
    "replay.result": ["ReplayResult"],
    "viz.render": ["render"],
    "viz.report": ["report"],
}
_MODULES = {"spaces": "core.spaces"} | {
    name: name for name in ("agents", "envs", "fairness", "testing", "viz", "workloads", "wrappers")
}

_catalogue.offer_to_gymnasium(*_catalogue.BUILT_IN)


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_IN.items():
        if name in names:
            return getattr(importlib.import_module(f"jaxcluster.{module}"), name)
    if name in _MODULES:
        return importlib.import_module(f"jaxcluster.{_MODULES[name]}")
    raise AttributeError(f"module 'jaxcluster' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES})
