"""`Autotune-v0`: tuning a serving pool from eight numbers. The rules are in docs/autotune.md."""

from jaxcluster.envs.autotune.advisor import Advisor
from jaxcluster.envs.autotune.encoder import StateEncoder
from jaxcluster.envs.autotune.types import ACTIONS

__all__ = ["ACTIONS", "Advisor", "StateEncoder"]
