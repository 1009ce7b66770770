import jax

import jaxcluster
from jaxcluster.agents import ClusterNetwork, memory
from jaxcluster.dynamics import scheduling
from jaxcluster.envs.trust import beliefs


def test_a_worker_is_as_often_of_a_kind_as_the_range_of_the_belief_says():
    env = memory.as_seen_by(ClusterNetwork(remember=True), jaxcluster.make("Trust-v0"))
    policy, params = env.baselines["trust"], env.default_params

    def believed(key):
        def step(carry, key):
            state, timestep = env.step(key, carry[0], policy.act(key, (), carry[1][0])[1], params)
            return (state, timestep.observation), None

        state, timestep = env.reset(key, params)
        (state, seen), _ = jax.lax.scan(step, (state, timestep.observation), jax.random.split(key, 80))
        return beliefs._kinds(*seen), state[0].workers.behaviour

    chances, truth = jax.device_get(jax.jit(jax.vmap(believed))(jax.random.split(jax.random.key(0), 256)))
    for chance, kind in zip(
        chances, (scheduling.OVERREPORTER, scheduling.ADVERSARIAL, scheduling.DEGRADING), strict=True
    ):
        unlikely, doubtful, likely = (
            (truth == kind)[some].mean() for some in (chance < 0.1, abs(chance - 0.4) < 0.3, chance > 0.7)
        )
        assert unlikely < 0.1 < doubtful < 0.7 < likely
