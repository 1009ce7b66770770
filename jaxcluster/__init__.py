"""GPU-cluster scheduling, with lying workers and failing hardware, as pure JAX functions.

Every name loads on first use, so importing the package is quick and starts no JAX backend.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jaxcluster.core import catalogue as _catalogue

if TYPE_CHECKING:
    from jaxcluster.core import spaces
    from jaxcluster.core.environment import Environment, TimeStep
    from jaxcluster.core.evaluation import evaluate
    from jaxcluster.core.policy import Policy
    from jaxcluster.core.registry import env_ids, make, register
    from jaxcluster.core.settings import Params, param
    from jaxcluster.core.trajectory import rollout

__version__ = "0.1.0"

__all__ = [
    "Environment",
    "Params",
    "Policy",
    "TimeStep",
    "__version__",
    "env_ids",
    "evaluate",
    "make",
    "param",
    "register",
    "rollout",
    "spaces",
]

_HOMES = {
    "Environment": "environment",
    "TimeStep": "environment",
    "evaluate": "evaluation",
    "Policy": "policy",
    "env_ids": "registry",
    "make": "registry",
    "register": "registry",
    "Params": "settings",
    "param": "settings",
    "rollout": "trajectory",
}
_MODULES = {
    "agents": "agents",
    "envs": "envs",
    "fairness": "fairness",
    "spaces": "core.spaces",
    "testing": "testing",
    "workloads": "workloads",
    "wrappers": "wrappers",
}

_catalogue.offer_to_gymnasium(*_catalogue.BUILT_IN)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaxcluster.core.{_HOMES[name]}"), name)
    if name in _MODULES:
        return importlib.import_module(f"jaxcluster.{_MODULES[name]}")
    raise AttributeError(f"module 'jaxcluster' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES})
