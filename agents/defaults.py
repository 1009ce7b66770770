"""The network that an environment gets when none is given, from the record of its family."""

import functools
import importlib
import inspect
from typing import Any

import flax.linen as nn

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.families import trust
from jaxcluster.agents.families.cluster.entity import EntityNetwork
from jaxcluster.agents.families.cluster.networks import ClusterNetwork
from jaxcluster.agents.memory import Remembering, memory_of
from jaxcluster.agents.models import is_recurrent
from jaxcluster.agents.networks import MlpNetwork, RecurrentMlpNetwork, mlp_for
from jaxcluster.core import catalogue, families, registry
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.dynamics.scheduling import HasEntities


@functools.cache
def built_in_networks() -> dict[str, type[nn.Module]]:
    """Those that a run may name, and that are rebuilt from it without being asked for."""
    modules = {entry.family.network.partition(":")[0] for entry in catalogue.BUILT_IN.values()}
    own = [network for module in modules for network in importlib.import_module(module).NETWORKS]
    return {network.__name__: network for network in (MlpNetwork, RecurrentMlpNetwork, *own)}


def _takes_the_settings(given: Any) -> bool:
    return (
        registry.is_function(given)
        and len(inspect.signature(given).parameters.keys() - getattr(given, "keywords", {})) > 1
    )


def default_network(env: Environment, config: TrainConfig, entity_network: bool = False) -> nn.Module:
    """`entity_network` is for going on from a run or a sweep that began with that one."""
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
    if entity_network and type(network) is ClusterNetwork:
        return EntityNetwork(network.width, network.remember)
    return network if memory is None or memory_of(network) else Remembering(network, memory)
