"""`Health-v0`: which nodes can be trusted with large jobs? The rules are in docs/health.md."""

from jaxcluster.envs.health.types import Defect, GangView, HealthParams, NodeView, Observation, Order

__all__ = ["Defect", "GangView", "HealthParams", "NodeView", "Observation", "Order"]
