"""`Trust-v1`: workers that think. It shares the phases of a step with `Trust-v0`; its rules are in docs/trust-v1.md."""

from jaxcluster.envs.trust.v1.conduct import Conduct, ConductView, Deed, OwnJobs, OwnWorkers
from jaxcluster.envs.trust.v1.types import Kind, Observation, TrustV1Params
from jaxcluster.envs.trust.v1.views import JobView, Prices

__all__ = [
    "Conduct",
    "ConductView",
    "Deed",
    "JobView",
    "Kind",
    "Observation",
    "OwnJobs",
    "OwnWorkers",
    "Prices",
    "TrustV1Params",
]
