import jax
import jax.numpy as jnp
import pytest

import jaxcluster
from jaxcluster.agents import MlpNetwork, TrainConfig
from jaxcluster.agents.defaults import default_network
from jaxcluster.agents.families.autotune import ForecastNetwork
from jaxcluster.agents.memory import Memory, WithNotes
from jaxcluster.core.lineup import lineup
from jaxcluster.envs.autotune import ACTIONS, Advisor
from jaxcluster.wrappers import AutoReset, CustomReward, Wrapper
from tests.probes import Probe, doubled

ENV = jaxcluster.make("Autotune-v0")


class Constant(jaxcluster.Policy, jaxcluster.Params):
    action: int = 0

    def act(self, key, memory, observation):
        return memory, jnp.int32(self.action)


class Counting(jaxcluster.Policy):
    def init(self, observation):
        return jnp.int32(10 * observation[3])

    def act(self, key, memory, observation):
        return memory + 1, memory


def test_no_constant_action_comes_near_the_threshold_baseline():
    def mean(policy):
        return jaxcluster.evaluate(ENV, policy, 64, 7).returns.mean()

    def beside(action):
        return lineup({**ENV.baselines, "constant": Constant(action=action)})

    random, static, threshold = (mean(beside(0)[name]) for name in ENV.baselines)
    assert random < max(mean(beside(action)["constant"]) for action in range(len(ACTIONS))) < static < threshold / 3


def test_an_advisor_names_the_action_and_keeps_the_memory():
    advise = Advisor(Counting())
    assert [advise({"gpu_utilization": 80}), advise({})] == ["lightweight_mode", "preempt_low"]
    with pytest.raises(ValueError, match="drift_score"):
        advise({"drift_score": "high"})
    with pytest.raises(ValueError, match="chose 10"):
        advise({})
    with pytest.raises(ValueError, match="needs a Policy"):
        Advisor("runs/first")


def test_notes_start_again_with_each_episode():
    adding = Memory(lambda _: jnp.int32(5), acting=lambda notes, action: notes + action)
    env = AutoReset(WithNotes(Probe(max_steps=3), adding))
    played = jax.jit(lambda key: jaxcluster.rollout(env, Constant(action=1), key, steps=6))(jax.random.key(0))
    assert played.observation[1].tolist() == [5, 6, 7] * 2
    assert played.info["final_observation"][1].tolist() == [6, 7, 8] * 2


def test_a_wrapper_with_other_spaces_gets_the_plain_network():
    class Fewer(Wrapper):
        action_space = jaxcluster.spaces.Discrete(5)

    assert type(default_network(CustomReward(ENV, doubled), TrainConfig())) is ForecastNetwork
    assert type(default_network(Fewer(ENV), TrainConfig())) is MlpNetwork
