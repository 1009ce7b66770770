"""Actor-critic agents: one PPO, its networks, sweeps, and the folders that runs are kept in."""

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.distributions import Categorical, Distribution, Independent
from jaxcluster.agents.families.cluster.distributions import ClusterDistribution
from jaxcluster.agents.families.cluster.entity import EntityNetwork
from jaxcluster.agents.families.cluster.networks import ClusterNetwork, RecurrentClusterNetwork
from jaxcluster.agents.families.dag import GraphNetwork, StageAndLimit
from jaxcluster.agents.families.fleet import Ranking, RankingNetwork
from jaxcluster.agents.families.health import NodeNetwork
from jaxcluster.agents.families.placement import ShortlistNetwork
from jaxcluster.agents.loading import Run, load_run
from jaxcluster.agents.loggers import TensorBoard
from jaxcluster.agents.memory import Memory
from jaxcluster.agents.networks import MlpNetwork, RecurrentMlpNetwork
from jaxcluster.agents.policy import load_policy
from jaxcluster.agents.sweeps.driver import sweep
from jaxcluster.agents.trainer import PPO
from jaxcluster.agents.training import TrainingDiverged, TrainResult, train

__all__ = [
    "PPO",
    "Categorical",
    "ClusterDistribution",
    "ClusterNetwork",
    "Distribution",
    "EntityNetwork",
    "GraphNetwork",
    "Independent",
    "Memory",
    "MlpNetwork",
    "NodeNetwork",
    "Ranking",
    "RankingNetwork",
    "RecurrentClusterNetwork",
    "RecurrentMlpNetwork",
    "Run",
    "ShortlistNetwork",
    "StageAndLimit",
    "TensorBoard",
    "TrainConfig",
    "TrainResult",
    "TrainingDiverged",
    "load_policy",
    "load_run",
    "sweep",
    "train",
]
