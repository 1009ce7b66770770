"""The network that an environment gets when none is given, from the record of its family."""

import functools
import importlib
import inspect
from typing import Any

import flax.linen as nn

from jaxcluster.agents.config import OF_THE_NETWORK, TrainConfig
from jaxcluster.agents.families import trust
from jaxcluster.agents.memory import Remembering, memory_of
from jaxcluster.agents.models import is_recurrent
from jaxcluster.agents.networks import MlpNetwork, RecurrentMlpNetwork, mlp_for
from jaxcluster.core import catalogue, families, registry
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.dynamics.scheduling import HasEntities

# By the name of a default network, the one that release 0.1 had in its place.
OLDER_NETWORKS = {
    "AssignmentNetwork": "RankingNetwork",
    "ClusterNetwork": "EntityNetwork",
    "ForecastNetwork": "PoolNetwork",
    "StageNetwork": "GraphNetwork",
    "TradeoffNetwork": "WindowNetwork",
}


@functools.cache
def built_in_networks() -> dict[str, type[nn.Module]]:
    """Those that a run may name, and that are rebuilt from it without being asked for."""
    modules = {entry.family.network.partition(":")[0] for entry in catalogue.BUILT_IN.values()}
    own = [network for module in modules for network in importlib.import_module(module).NETWORKS]
    return {network.__name__: network for network in (MlpNetwork, RecurrentMlpNetwork, *own)}


def _is_built_in(network: nn.Module) -> bool:
    return type(network) in built_in_networks().values()


def _takes_the_settings(given: Any) -> bool:
    return (
        registry.is_function(given)
        and len(inspect.signature(given).parameters.keys() - getattr(given, "keywords", {})) > 1
    )


def default_network(env: Environment, config: TrainConfig, older: bool = False) -> nn.Module:
    """With `older` it is the network of release 0.1, for going on from a run or a sweep that began with that one."""
    name, memory = env.id or "this environment", families.part(env, "memory") if config.remember else None
    if config.remember and memory is None:
        raise UsageError(f"remember needs the observation of Trust-v0, or a registered memory, and {name} has neither")
    given = families.part(env, "network")
    if given is None:
        given = trust.network if isinstance(families.observation_fields(env), HasEntities) else mlp_for
    arguments = (env, config) if _takes_the_settings(given) else (env,)
    if len(arguments) == 1 and config.width != TrainConfig().width:
        raise UsageError(f"width has no effect on the network of {name}, which is not built from the settings")
    network = registry.instance(given, f"the network of {name}", nn.Module, *arguments)
    if config.recurrent and not is_recurrent(network):
        raise UsageError(f"{name} has no built-in recurrent network; pass one of your own")
    if older and (former := OLDER_NETWORKS.get(type(network).__name__)) and _is_built_in(network):
        shape = {name: getattr(network, name) for name in OF_THE_NETWORK if hasattr(built_in_networks()[former], name)}
        return built_in_networks()[former](**shape)
    return network if memory is None or memory_of(network) else Remembering(network, memory)
