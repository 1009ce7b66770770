"""Environments made from other environments, and adapters for other libraries."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxcluster.core.errors import import_extra
from jaxcluster.core.flat_action import FlatAction, NumberedActions
from jaxcluster.wrappers.auto_reset import AutoReset
from jaxcluster.wrappers.base import Wrapper
from jaxcluster.wrappers.flat_policy import FlatPolicy
from jaxcluster.wrappers.reward import CustomReward
from jaxcluster.wrappers.statistics import EpisodeStatistics

if TYPE_CHECKING:
    from jaxcluster.wrappers.eight_numbers import EightNumbers
    from jaxcluster.wrappers.gymnasium_env import GymnasiumEnv
    from jaxcluster.wrappers.gymnasium_vector import GymnasiumVectorEnv
    from jaxcluster.wrappers.gymnax_env import GymnaxEnv

__all__ = [
    "AutoReset",
    "CustomReward",
    "EightNumbers",
    "EpisodeStatistics",
    "FlatAction",
    "FlatPolicy",
    "GymnasiumEnv",
    "GymnasiumVectorEnv",
    "GymnaxEnv",
    "NumberedActions",
    "Wrapper",
]

_ON_FIRST_USE = {
    "EightNumbers": "eight_numbers",
    "GymnasiumEnv": "gymnasium_env",
    "GymnasiumVectorEnv": "gymnasium_vector",
    "GymnaxEnv": "gymnax_env",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name.startswith("Gymnasium"):
        import_extra("gymnasium", "gymnasium")
    return getattr(importlib.import_module(f"{__name__}.{_ON_FIRST_USE[name]}"), name)
