"""The posterior, the rules that use it, and training by node."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.agents import PPO, TrainConfig, ppo
from jaxcluster.core.lineup import lineup
from jaxcluster.envs.health import Defect, Order, beliefs
from jaxcluster.envs.health.beliefs import Beliefs
from jaxcluster.wrappers import CustomReward

SMALL = jaxcluster.make("Health-v0", num_nodes=12, gangs="4,4", max_steps=6)
SOUND = SMALL.presets["calm"].replace(fault_multiplier=0, false_alarm_probability=0, job_hours=1e9)


@jax.jit
def first_hours(orders):
    """Node 0 is at half speed. After an hour of serving, these orders: what they cost, and the chances of slowness."""
    state, timestep = SMALL.reset(jax.random.key(0), SOUND)
    defect = jnp.zeros(12, jnp.int32).at[0].set(Defect.SLOW)
    nodes = state.nodes.replace(defect=defect, slot=jnp.repeat(jnp.array([1, 2, 0]), 4))
    state = state.replace(nodes=nodes, strength=jnp.full(12, 0.5), stealth=jnp.zeros(12), pace=jnp.ones(2))
    before, first = SMALL.step(jax.random.key(1), state, orders * 0, SOUND)
    after, second = SMALL.step(jax.random.key(2), before, orders, SOUND)
    believed = Beliefs.first(timestep.observation).after(first.observation)
    slow = [beliefs.expected(one.chances, beliefs.SLOW) for one in (believed, believed.after(second.observation))]
    return SMALL._rewards_by_part(before, orders, after, SOUND), *slow


def test_blame_is_shared_and_each_node_is_charged_its_own_costs():
    served, shared, _ = first_hours(jnp.zeros(12, jnp.int32))
    np.testing.assert_allclose(served, [-2] + [0] * 11, atol=1e-6)  # half of the work of a gang of 4
    np.testing.assert_allclose(shared, [0.2] * 4 + [0] * 4 + [0.005] * 4, atol=0.01)

    tested, _, after = first_hours(jnp.array([Order.QUICK_TEST] * 2 + [0] * 10))
    away = 0.5 + 8 * 0.5 / 12 * 4  # its filler, and the spare that it takes from the suspects
    np.testing.assert_allclose(tested, [-away - 0.5] * 2 + [0] * 10, atol=1e-5)  # the two share a restart of 1
    assert after[0] > 0.95 and after[1] < 0.15 and after[2] < 0.05


@pytest.mark.optimized
def test_the_rules_with_a_memory_beat_diagnose_and_the_agent_beats_bayes():
    env = jaxcluster.make("Health-v0")
    policies = {name: env.baselines[name] for name in ("diagnose", "strikes", "bayes")}
    policies = lineup(policies | {"agent": jaxcluster.agents.load_policy("pretrained")})
    diagnose, strikes, bayes, agent = (jaxcluster.evaluate(env, one, 64, 7).returns.mean() for one in policies.values())
    assert diagnose + 0.015 < min(strikes, bayes) and agent > bayes + 0.005


def test_each_node_has_its_own_advantage_and_another_reward_is_shared_by_all():
    config = TrainConfig(num_envs=2, rollout_length=8, minibatches=2, curriculum="fixed", width=4)
    params, plain = SMALL.presets["harsh"].replace(slow_share=0.5), PPO(SMALL, config)._learner

    @jax.jit
    def rollout():
        state = plain.init(0, params, config)
        episodes, (inputs, hidden, steps), _ = plain.collect(jax.random.key(0), state, params, config)
        samples = ppo.to_samples(
            steps, hidden, plain.values(state, episodes, params, config), state.value_scale, config
        )
        first = jax.tree.map(lambda leaf: leaf[0], inputs)
        return steps, samples[0], plain.model.score(state.weights, (), first.features, first.taken)[1][0]

    steps, samples, log_prob = rollout()
    assert samples.advantage.shape == steps.reward.shape == (8, 12, 2) and np.ptp(steps.reward, axis=1).min() > 0
    np.testing.assert_allclose(log_prob, steps.log_prob[0], atol=1e-6)
    assert CustomReward(SMALL, lambda timestep: timestep.reward)._rewards_by_part(None, None, None, params) is None
    for changed in (config.replace(credit="plain"), config.replace(curriculum="regret")):
        other = PPO(SMALL, changed)
        state = jax.eval_shape(other.init, jnp.uint32(0))
        assert jax.tree.leaves(jax.eval_shape(other.update, state)[0]) == jax.tree.leaves(state)
    with pytest.raises(ValueError, match="shared_episodes does not go with"):
        PPO(SMALL, config.replace(shared_episodes=2)).init(0)
