"""Environments made from other environments."""

from jaxcluster.wrappers.auto_reset import AutoReset
from jaxcluster.wrappers.base import Wrapper
from jaxcluster.wrappers.reward import CustomReward
from jaxcluster.wrappers.statistics import EpisodeStatistics

__all__ = ["AutoReset", "CustomReward", "EpisodeStatistics", "Wrapper"]
