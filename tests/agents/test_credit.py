"""Hidden state reaches the critic, and nothing else."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.agents import PPO, MlpNetwork, TrainConfig, train
from jaxcluster.agents.learner import Learner
from jaxcluster.envs.trust.constants import ACCEPTED, RUNNING
from jaxcluster.wrappers import CustomReward, EpisodeStatistics, Wrapper
from tests.probes import Probe, doubled

CONFIG = TrainConfig(steps=40_000, num_envs=32, rollout_length=8, minibatches=2, learning_rate=0.01, discount=0.8)
NETWORK = MlpNetwork((2,), width=8)


@dataclasses.dataclass(frozen=True)
class Unseen(Probe):
    """The coin is hidden. Its potential is wrong on purpose, also in the last state, where it must not count."""

    def _observe(self, state):
        return super()._observe(state).at[0].set(0)

    def critic_potential(self, state, params):
        return 2 * state["coin"] + 1

    def critic_features(self, state, params):
        return {"coin": state["coin"], "t": jnp.minimum(state["t"], 1) * (not self.cut)}


@pytest.mark.parametrize(("cut", "worth"), [(False, 1.8), (True, 5)])
def test_the_critic_learns_what_only_hidden_state_tells_and_the_log_has_the_plain_return(cut, worth):
    env = Unseen("coin", max_steps=2, cut=cut)
    learner, params, config = Learner(env, NETWORK), env.default_params, CONFIG.replace(steps=100_000)

    @jax.jit
    def run():
        first = learner.init(0, params, config)
        state, report = learner.chunk(first, params, config, config.updates, config.updates)
        return learner.values(state, first.episodes, params, config), first.episodes.state.inner["coin"], report

    values, coins, report = run()
    np.testing.assert_allclose(values, worth * coins, atol=0.05 * worth)
    assert report.means["return"] == pytest.approx(1, abs=0.03) and report.means["length"] == 2


def test_the_actor_cannot_use_it():
    """It is paid for naming the coin, so an actor that saw it would always be right."""
    env = Unseen("match")
    result = train(env, CONFIG, NETWORK)
    assert result.history[-1]["return"] == pytest.approx(0.5, abs=0.05)
    assert jaxcluster.evaluate(env, result.policy, 2048).returns.mean() == pytest.approx(0.5, abs=0.05)
    assert {name.partition(".")[0] for name in result.policy.weights} == {
        *("actor_1", "actor_2", "scores", "critic_1", "critic_2", "value")
    }


def test_on_trust_it_changes_values_but_no_action_and_no_reward():
    env = jaxcluster.make("Trust-v0", num_jobs=4, num_gpus=3, num_workers=2, max_steps=9)
    config, params = TrainConfig.suited_to(env, "cpu", num_envs=4, rollout_length=16, width=4), env.default_params
    learner = Learner(env, PPO(env, config).network)

    @jax.jit
    def rollouts():
        state = learner.init(0, params, config)
        return [
            learner.collect(jax.random.key(1), state, params, config.replace(credit=how)) for how in ("both", "plain")
        ]

    (_, (ours, hidden, steps), (*_, logged, _)), (_, (theirs, nothing, plain), (*_, plainly, _)) = rollouts()
    jax.tree.map(np.testing.assert_array_equal, (ours, steps.reward, logged), (theirs, plain.reward, plainly))
    assert nothing is None and hidden.std() > 0 and (steps.value != plain.value).all()


def test_the_potential_of_trust_by_hand_and_through_wrappers():
    env = jaxcluster.make("Trust-v0", num_jobs=4)
    state = jax.jit(env.reset)(jax.random.key(0), env.default_params)[0]
    status = state.jobs.status.at[1:4].set(jnp.array([RUNNING, RUNNING, ACCEPTED]))
    state = state.replace(jobs=state.jobs.replace(status=status, bad=jnp.arange(8) == 2))
    priority = np.asarray(state.demands.priority[:4])
    assert env.critic_potential(state, None) == pytest.approx(priority @ [0.55, 0.9, 0.1, 0] / priority.sum())

    def potential(wrapped):
        return jax.eval_shape(
            lambda: wrapped.critic_potential(wrapped.reset(jax.random.key(0), env.default_params)[0], None)
        )

    assert potential(EpisodeStatistics(env)).shape == () and potential(CustomReward(env, doubled)) is None

    class Stepping(Wrapper):
        def step(self, key, state, action, params):
            return super().step(key, state, action, params)

    assert potential(Wrapper(env)).shape == () and potential(Stepping(env)) is None
    assert Wrapper(env).training_defaults == env.training_defaults
    assert Stepping(env).training_defaults == {"remember": True}
    assert Stepping(fleet := jaxcluster.make("Fleet-v0")).training_defaults == fleet.training_defaults
