"""The agent of SENTINEL is that of `Trust-v0`, on SENTINEL's own features."""

from jaxcluster.agents.families.trust import NETWORKS, network

__all__ = ["NETWORKS", "network"]
