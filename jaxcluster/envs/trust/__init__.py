"""`Trust-v0`: scheduling when workers lie and GPUs fail. The rules are in docs/trust.md."""

from jaxcluster.dynamics.scheduling import Action, Entities, Masks
from jaxcluster.envs.trust.constants import Behaviour, Status
from jaxcluster.envs.trust.types import Observation, TrustParams
from jaxcluster.envs.trust.views import GpuView, JobView, WorkerView

__all__ = [
    "Action",
    "Behaviour",
    "Entities",
    "GpuView",
    "JobView",
    "Masks",
    "Observation",
    "Status",
    "TrustParams",
    "WorkerView",
]
