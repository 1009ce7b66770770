"""The built-in ids, each with the record of its family. Nothing here imports JAX."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple


@dataclasses.dataclass(frozen=True)
class Family:
    """All that shared code knows of an environment beyond its contract. `register` documents the parts.

    A part may be given as "module:object", which is imported at its first use. None leaves the general default.
    """

    network: Any = None
    memory: Any = None
    flat_action: Any = None
    picture: Any = None
    pretrained: str | None = None  # a run folder: absolute, or within agents/shipped
    observation: Any = None  # the class, by which the parts are also found for wrappers that pass it on


class Entry(NamedTuple):
    entry_point: str | Callable[..., Any]
    family: Family


def _built_in(name: str, environment: str, **differences: Any) -> Entry:
    """The parts of a family are in the modules of its name."""
    family = Family(
        network=f"jaxcluster.agents.families.{name}:network",
        flat_action=f"jaxcluster.envs.{name}.flat:flat_action",
        picture=f"jaxcluster.viz.{name}:{name.title()}Picture",
        pretrained=name,
        observation=f"jaxcluster.envs.{name}:Observation",
    )
    return Entry(f"jaxcluster.envs.{name}.env:{environment}", dataclasses.replace(family, **differences))


BUILT_IN = {
    "Trust-v0": _built_in(
        "trust",
        "TrustEnv",
        memory="jaxcluster.agents.families.cluster.networks:TRUST_NOTES",
        observation="jaxcluster.envs.trust.types:Observation",
    ),
    "Trust-v1": _built_in(
        "trust.v1",
        "TrustV1Env",
        network="jaxcluster.agents.families.trust_v1:network",
        memory="jaxcluster.agents.families.trust_v1:NOTES",
        flat_action="jaxcluster.envs.trust.flat:flat_action",
        picture="jaxcluster.viz.trust:TrustV1Picture",
        pretrained="trust-v1",
    ),
    **{f"SentinelTask{task}-v0": _built_in("sentinel", f"SentinelTask{task}") for task in (1, 2, 3)},
    "Fleet-v0": _built_in("fleet", "FleetEnv"),
    "Queue-v0": _built_in("queue", "QueueEnv", flat_action=None),
    "Dag-v0": _built_in("dag", "DagEnv"),
    "Placement-v0": _built_in("placement", "PlacementEnv"),
    "Health-v0": _built_in("health", "HealthEnv"),
    "Autotune-v0": _built_in("autotune", "AutotuneEnv", flat_action=None, observation=None),
}


def offer_to_gymnasium(*ids: str) -> None:
    """Gymnasium has no plugin loader, so it is told of each id, if it is installed. A name that it has is kept."""
    try:
        import gymnasium
    except ImportError:
        return
    for id in ids:
        if id not in gymnasium.registry:
            gymnasium.register(
                id,
                entry_point="jaxcluster.wrappers:GymnasiumEnv",
                vector_entry_point="jaxcluster.wrappers:GymnasiumVectorEnv",
                kwargs={"env": id},
            )
            if id in BUILT_IN and not id.endswith("-v0"):  # or Gymnasium would warn that v0 is out of date
                gymnasium.registry[id].name = id
