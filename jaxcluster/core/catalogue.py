"""The built-in ids, and their registration with Gymnasium. Nothing here imports JAX."""

BUILT_IN = {
    "Trust-v0": "jaxcluster.envs.trust.env:TrustEnv",
    "SentinelTask1-v0": "jaxcluster.envs.sentinel.env:SentinelTask1",
    "SentinelTask2-v0": "jaxcluster.envs.sentinel.env:SentinelTask2",
    "SentinelTask3-v0": "jaxcluster.envs.sentinel.env:SentinelTask3",
    "Fleet-v0": "jaxcluster.envs.fleet.env:FleetEnv",
    "Queue-v0": "jaxcluster.envs.queue.env:QueueEnv",
    "Dag-v0": "jaxcluster.envs.dag.env:DagEnv",
    "Autotune-v0": "jaxcluster.envs.autotune.env:AutotuneEnv",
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
