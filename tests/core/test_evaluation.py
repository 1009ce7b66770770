import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxcluster
from jaxcluster.core import evaluation
from jaxcluster.core.lineup import lineup
from jaxcluster.core.statistics import summarize
from jaxcluster.wrappers import AutoReset, CustomReward
from tests.probes import Probe, Wide, doubled


class Constant(jaxcluster.Policy):
    def __init__(self, action):
        self.action = action

    def act(self, key, memory, observation):
        return memory, jnp.int32(self.action)


class Counter(jaxcluster.Policy):
    """Acts the number of steps that it remembers."""

    def init(self, observation):
        return jnp.int32(0)

    def act(self, key, memory, observation):
        return memory + 1, memory


class Peeker(jaxcluster.Policy):
    privileged = True

    def act(self, key, memory, state):
        return memory, state["coin"].astype(jnp.int32)


def test_policies_meet_the_same_episodes():
    env = Probe("match", max_steps=3)
    heads, tails = (jaxcluster.evaluate(env, Constant(side), episodes=100, seed=1) for side in (0, 1))
    np.testing.assert_array_equal(heads.returns + tails.returns, 3)
    np.testing.assert_array_equal(heads.lengths, 3)
    assert 0 < heads.returns.mean() < 3
    assert (heads.returns != jaxcluster.evaluate(env, Constant(0), episodes=100, seed=2).returns).any()


def test_an_episode_does_not_depend_on_the_count_or_the_tile(monkeypatch):
    env = Probe("coin")
    whole = jaxcluster.evaluate(env, Constant(0), episodes=50).returns
    monkeypatch.setattr(evaluation, "tile_size", lambda on_cpu=256: 8)
    np.testing.assert_array_equal(jaxcluster.evaluate(env, Constant(0), episodes=21).returns, whole[:21])


def test_the_batch_on_the_device_does_not_grow_with_the_count():
    widths = set()
    joined = evaluation.in_tiles(lambda indices: widths.add(len(indices)) or indices, 100_003)
    assert widths == {evaluation.tile_size()}
    np.testing.assert_array_equal(joined, np.arange(100_003))


def test_a_changed_plain_policy_is_not_served_from_a_cache():
    env, policy = Probe("action"), Constant(0)
    assert jaxcluster.evaluate(env, policy, episodes=4).returns.sum() == 0
    policy.action = 1
    assert jaxcluster.evaluate(env, policy, episodes=4).returns.sum() == 4


def test_wrappers_leave_the_evaluation_alone_and_a_privileged_policy_gets_the_bare_state():
    env = AutoReset(CustomReward(Probe("match", max_steps=2), doubled))
    np.testing.assert_array_equal(jaxcluster.evaluate(env, Peeker(), episodes=8).returns, 2)
    np.testing.assert_array_equal(jaxcluster.rollout(env, Peeker(), jax.random.key(0), steps=5).reward, 3)


def test_a_lineup_plays_as_its_policies_do_in_one_compile(compiles):
    class Echo(jaxcluster.Policy):
        def act(self, key, memory, observation):
            return memory, observation[0].astype(jnp.int32)

    env = Probe("match", max_steps=3)
    policies = {"counter": Counter(), "peeker": Peeker(), "echo": Echo(), **env.baselines}
    together = {name: jaxcluster.evaluate(env, one, 16).returns for name, one in lineup(policies, env._observe).items()}
    assert compiles.count("_play") == 1
    for name, policy in policies.items():
        np.testing.assert_array_equal(together[name], jaxcluster.evaluate(env, policy, 16).returns, name)
    with pytest.raises(ValueError, match="needs `observe`"):
        lineup(policies)


@pytest.mark.parametrize("cut", [False, True])
def test_rollout_clears_the_memory_after_either_end(cut):
    played = jaxcluster.rollout(AutoReset(Probe(max_steps=3, cut=cut)), Counter(), jax.random.key(0), steps=7)
    assert played.action.tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert (played.truncated if cut else played.terminated).tolist() == [0, 0, 1, 0, 0, 1, 0]
    assert not (played.terminated if cut else played.truncated).any()


@pytest.mark.parametrize("arguments", [{"episodes": 0}, {"episodes": 10**9}, {"seed": -1}, {"seed": 2**32}])
def test_bad_counts_are_refused(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        jaxcluster.evaluate(Probe(), Constant(0), **arguments)


@pytest.mark.parametrize("size", [2, 3, 4, 5, 8, 30, 1000])
def test_intervals_are_students(size):
    values = np.random.default_rng(size).normal(size=size)
    low, high = stats.t.interval(0.95, size - 1, values.mean(), stats.sem(values))
    figure = summarize(values)
    assert figure["high"] - figure["low"] == pytest.approx(high - low, rel=2e-3)


def test_one_value_has_no_interval():
    assert summarize(np.array([2.0])) == {"mean": 2.0, "low": None, "high": None}


def test_long_episodes_are_played_in_stretches_to_the_same_scores(monkeypatch, compiles):
    env, progress = Probe("match", max_steps=40), evaluation.Progress()
    whole = jaxcluster.evaluate(env, Counter(), 12).columns()
    assert compiles.count("_play") == 1
    monkeypatch.setattr(evaluation, "_LONG", 39)
    monkeypatch.setattr(evaluation, "tile_size", lambda on_cpu: 8)
    with progress.followed():
        np.testing.assert_equal(jaxcluster.evaluate(env, Counter(), 12).columns(), whole)
    assert compiles.count("_play_until") == 1 and whole["length"].min() == 40
    assert progress == evaluation.Progress(compiling=False, done=8, episodes=12, step=40, max_steps=40)


def test_a_second_evaluation_compiles_nothing_and_prints_nothing(compiles, capfd):
    env = Probe("coin", max_steps=5)
    policy = env.baselines["random"]
    for seed in range(3):
        jaxcluster.evaluate(env, policy, 4, seed)
    assert compiles.count("_play") == 1 and capfd.readouterr() == ("", "")


class Hoarder(Constant):
    """It remembers nothing, and sorts 400 kB to act."""

    def act(self, key, memory, observation):
        return memory, jnp.argsort(jnp.sin(jnp.arange(10**5) + observation[0]))[0] % 2


@pytest.mark.parametrize("max_steps", [1, 10**6])
def test_episodes_that_do_not_fit_are_refused(monkeypatch, compiles, max_steps):
    monkeypatch.setattr("jaxcluster.core.machine.memory_limit", lambda: 1e6)
    with pytest.raises(ValueError, match=r"GB of memory.*fewer episodes"):
        jaxcluster.evaluate(Wide(max_steps=max_steps, size=10**4), Constant(0), 64)
    assert not compiles
    with pytest.raises(ValueError, match="GB of memory"):
        jaxcluster.evaluate(Probe("action", max_steps), Hoarder(0), 64)
    assert len(compiles) == 1
