import jax
import numpy as np

import jaxcluster
from jaxcluster.agents.families.autotune import ForecastNetwork
from jaxcluster.agents.memory import as_seen_by
from jaxcluster.envs.autotune import Action, types

ENV = jaxcluster.make("Autotune-v0")


class Growing(jaxcluster.Policy):
    def act(self, key, memory, observation):
        return memory, np.int32(Action.POOL_UP)


def test_the_forecast_finds_the_hidden_load_and_pace_of_trouble():
    env = as_seen_by(ForecastNetwork(), ENV)
    play = jax.jit(jax.vmap(lambda key, params: jaxcluster.rollout(env, Growing(), key, params).observation, (0, None)))
    keys = jax.random.split(jax.random.key(0), 16)
    calm, usual = (jax.device_get(play(keys, ENV.presets[name]))[1] for name in ("calm", "default"))
    np.testing.assert_allclose(calm.arrivals[..., 1].mean(), 800 / types.GPU_RATE, rtol=0.05)
    assert (calm.trouble[:, -1, :2] < 0.1).all() and not calm.broken.any()
    faults = usual.trouble[:, -1, 1].mean() * 0.02
    np.testing.assert_allclose(faults, 16 * ENV.default_params.failure_probability, rtol=0.3)
