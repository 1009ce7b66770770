import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.lineup import lineup
from jaxcluster.envs.trust.observe import observe
from tests.probes import Idle

ENV = jaxcluster.make("Trust-v0")
EPISODES = 8192

# Mean and standard deviation of the return over 16,384 episodes of an independent model of the rules.
EXPECTED = {
    "blind": {"calm": (0.947, 0.061), "default": (0.142, 0.263), "harsh": (-0.313, 0.197)},
    "verify_all": {"calm": (0.726, 0.032), "default": (0.333, 0.154), "harsh": (0.066, 0.109)},
    "trust": {"calm": (0.868, 0.045), "default": (0.562, 0.168), "harsh": (0.282, 0.192)},
    "detective": {"calm": (0.900, 0.049), "default": (0.648, 0.146), "harsh": (0.369, 0.154)},
    "oracle": {"calm": (0.992, 0.012), "default": (0.922, 0.063), "harsh": (0.758, 0.114)},
}


@pytest.mark.optimized
@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("preset", ["calm", "default", "harsh"])
def test_returns(name, preset):
    mean, spread = EXPECTED[name][preset]
    returns = jaxcluster.evaluate(ENV, ENV.baselines[name], EPISODES, seed=0, params=ENV.presets[preset]).returns
    assert abs(returns.mean() - mean) <= 4.5 * spread * np.sqrt(1 / EPISODES + 1 / 16384) + 5e-4  # 3 printed digits
    assert returns.std() == pytest.approx(spread, rel=0.06)


@pytest.mark.optimized
def test_random_loses():
    assert jaxcluster.evaluate(ENV, ENV.baselines["random"], EPISODES).returns.mean() == pytest.approx(-0.11, abs=0.01)


class Illegal(jaxcluster.Policy):
    def act(self, key, memory, observation):
        return memory, jnp.array([0, -1, 16, 5])


@pytest.mark.parametrize("policy", [Idle(), Illegal()])
def test_doing_nothing_earns_nothing(policy):
    assert not jaxcluster.evaluate(ENV, policy, 64).returns.any()


def test_baselines_choose_legal_actions():
    env = jaxcluster.make("Trust-v0", num_jobs=20, num_gpus=2, num_workers=1, max_steps=40)
    play = jax.jit(
        jax.vmap(lambda policy, key: jaxcluster.rollout(env, policy, key, env.presets["harsh"]).info, (None, 0))
    )
    for name, policy in lineup(env.baselines, observe).items():
        assert not play(policy, jax.random.split(jax.random.key(0), 32))["illegal_action"].any(), name


def test_constants_are_traced():
    def verifications(suspicion):
        policy = ENV.baselines["trust"].replace(suspicion=suspicion)
        return (jaxcluster.rollout(ENV, policy, jax.random.key(0)).action[:, 0] == 3).sum()

    eager, never = jax.jit(jax.vmap(verifications))(jnp.array([0.0, 10.0]))
    assert eager > 10 and never == 0
