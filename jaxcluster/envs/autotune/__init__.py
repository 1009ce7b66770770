"""`Autotune-v0`: tuning a serving pool from eight numbers. The rules are in docs/autotune.md."""

from jaxcluster.envs.autotune.advisor import Advisor
from jaxcluster.envs.autotune.baselines import Static, Threshold
from jaxcluster.envs.autotune.encoder import StateEncoder
from jaxcluster.envs.autotune.types import ACTIONS, Action, AutotuneParams, Entry, Setting

__all__ = [
    "ACTIONS",
    "Action",
    "Advisor",
    "AutotuneParams",
    "Entry",
    "Setting",
    "StateEncoder",
    "Static",
    "Threshold",
]
