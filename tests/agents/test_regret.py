"""The curriculum `regret`: its replay weights, its buffer, the baselines' games, and where it sends episodes."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.agents import PPO, TrainConfig, curriculum, train
from jaxcluster.agents.baseline_games import BaselineGames
from jaxcluster.agents.level_buffer import LevelBuffer, replay_weights
from jaxcluster.agents.regret import baselines_of
from jaxcluster.core import dials
from tests.curricula import Stakes

ENV, PARAMS = Stakes(), Stakes.default_params


@pytest.mark.parametrize(
    ("scores", "ages", "filled", "temperature", "staleness", "expected"),
    [
        ([0.1, 0.9, 0.5], [0, 0, 0], [1, 1, 1], 1.0, 0.0, [2 / 11, 6 / 11, 3 / 11]),  # 1/3, 1, 1/2 over 11/6
        ([0.1, 0.9, 0.5], [0, 0, 0], [1, 1, 1], 0.5, 0.3, [4 / 49, 36 / 49, 9 / 49]),  # 1/9, 1, 1/4 over 49/36
        ([0.1, 0.9, 0.5], [6, 0, 2], [1, 1, 1], 1.0, 0.5, [1 / 11 + 3 / 8, 3 / 11, 3 / 22 + 1 / 8]),
        ([-1, 7.0, -2.0], [1, 9, 3], [1, 0, 1], 1.0, 0.4, [0.4 + 0.1, 0, 0.2 + 0.3]),  # the empty place counts nowhere
        ([0.5, 0.5, 0.1], [0, 0, 0], [1, 1, 1], 1.0, 0.0, [0.4, 0.4, 0.2]),  # ranks 1.5, 1.5 and 3
        ([0.0, 0.0, 0.0], [0, 0, 0], [0, 0, 0], 0.3, 0.3, [1 / 3] * 3),
        ([0.1, 0.9, 0.5], [0, 0, 0], [1, 1, 1], 0.01, 0.0, [0, 1, 0]),
    ],
)
def test_replay_weights_worked_by_hand(scores, ages, filled, temperature, staleness, expected):
    arrays = np.float32(scores), np.float32(ages), np.array(filled, bool)
    np.testing.assert_allclose(jax.jit(replay_weights)(*arrays, temperature, staleness), expected, atol=1e-6)


@jax.jit
def buffers():
    places = jnp.array([[0.0], [9.0], [0.0], [2.0]])
    returns = jnp.array([[1.0, 0.0], [9.0, 9.0], [0.0, 0.6], [0.5, 0.2]])
    ready, seeds = jnp.array([True, False, True, True]), jnp.arange(10, 14, dtype=jnp.uint32)
    new = LevelBuffer.empty(4, 1, 2).with_levels(ready, places, seeds, returns)
    finished = jnp.array([True, True, True, False, True])
    tags, own = jnp.array([0, 1, 2, 2, 4]), jnp.array([10, 12, 99, 13, 13], jnp.uint32)
    played = new.with_returns(finished, tags, own, jnp.array([0.2, 0.4, 7.0, 7.0, 7.0]), jnp.arange(1.0, 6))
    return new, played, played.regrets(), played.with_levels(ready, places, seeds + 10, returns)


def test_the_buffer_keeps_only_returns_on_the_same_episode_and_drops_the_oldest_levels():
    new, played, (regrets, errors), later = jax.device_get(buffers())
    assert new.seeds[:3].tolist() == [10, 12, 13] and new.filled.tolist() == [1, 1, 1, 0]
    assert played.played.tolist() == [1, 1, 0, 0] and played.ages[:3].tolist() == [0, 0, 0]
    # At 0 the first baseline gains 0.8 and -0.4, and the second -0.2 and 0.2. The best of each episode would give 0.5.
    np.testing.assert_allclose(regrets[:3], [0.2, 0.2, 0], atol=1e-3)
    np.testing.assert_allclose(errors[:3], [1.5, 1.5, 0], atol=1e-3)
    assert later.seeds.tolist() == [22, 23, 13, 20] and not later.played.any()


def test_the_baselines_meet_the_episode_of_the_levels_seed():
    policies = baselines_of(ENV, TrainConfig())
    assert policies == [ENV.baselines["never"], ENV.baselines["always"]]  # and not the privileged one
    games, places = BaselineGames(ENV, policies), jnp.array([[0.5, 1.0], [2.0, 2.0]])
    seeds = jnp.array([5, 6], jnp.uint32)

    def alone(place, seed):
        params = PARAMS.replace(**dials.at_positions(ENV, PARAMS, place))
        return jnp.stack([jaxcluster.rollout(ENV, one, jax.random.key(seed), params).reward.sum() for one in policies])

    @jax.jit
    def both():
        early = games.advanced(games.renewed(games.idle(2, PARAMS), places, seeds, PARAMS), 4, PARAMS)
        return early.over, games.advanced(early, 4, PARAMS).returns, jax.vmap(alone)(places, seeds)

    over, beside_training, expected = both()
    assert over.tolist() == [True, False]
    np.testing.assert_allclose(beside_training, expected, rtol=1e-6)


def test_episodes_go_where_a_script_gains_most_and_a_stopped_run_ends_bit_equal(tmp_path):
    """The agent does not learn, so it misses half of each step's prize: most where prizes and episodes are largest."""
    settings = {"steps": 40_000, "num_envs": 64, "rollout_length": 4, "minibatches": 1, "width": 2}
    settings |= {"curriculum": "regret", "learning_rate": 0.0, "regret_measured": 1.0, "eval_presets": ""}
    whole = train(ENV, settings).history
    high, low = (np.mean([row[f"episodes_at/prize/{mark}"] for row in whole[5:]]) for mark in (2, 0))
    assert high > 2 * low > 0 and 6 < whole[-1]["highest_regret"] < 16  # 12 at the far corner

    def stop(row):
        if row["update"] > 40:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(ENV, settings, out=tmp_path / "run", callback=stop)
    resumed = train(ENV, out=tmp_path / "run", resume=True).history
    assert [row | {"steps_per_second": 0} for row in resumed] == [row | {"steps_per_second": 0} for row in whole]


@pytest.mark.parametrize("id", [id for id in jaxcluster.env_ids() if jaxcluster.make(id).dials])
def test_it_fits_every_environment_with_dials(id):
    env = jaxcluster.make(id)
    plan, params = curriculum.choose(env, TrainConfig(curriculum="regret")), env.default_params

    def update(key):
        state = plan.init(key, params)
        level, one = jax.vmap(lambda key: plan.draw(key, state, params))(key[None]), jnp.ones(1, jnp.float32)
        return state, plan.update(key, state, jaxcluster.Outcomes(one > 0, level, one, None, {}, one, ()), params)

    before, after = jax.eval_shape(update, jax.random.key(0))
    assert jax.tree.flatten(before) == jax.tree.flatten(after)


def test_a_setting_selects_its_curriculum_and_another_ones_is_refused(command):
    trust = jaxcluster.make("Trust-v0")
    assert TrainConfig.suited_to(trust, curriculum_step=0.2).curriculum == "adaptive"
    assert TrainConfig.suited_to(trust, regret_replay=0.2).curriculum == "regret"
    assert TrainConfig.suited_to(trust, curriculum="fixed", curriculum_step=0.2).curriculum == "fixed"
    assert "needs the adaptive curriculum" in command("train --curriculum regret --curriculum-step 0.2", 2)[1]
    assert "needs the regret curriculum" in command("train --curriculum uniform --regret-replay 0.2", 2)[1]
    assert "did you mean 'blind'" in command("train --regret-baselines blnd", 2)[1]
    assert "did you mean 'regret'" in command("train --curriculum regrett", 2)[1]
    assert "has no dials" in command("train tests.probes:Probe --curriculum regret", 2)[1]


def test_it_needs_a_baseline():
    @dataclasses.dataclass(frozen=True)
    class Alone(Stakes):
        baselines = {}

    with pytest.raises(ValueError, match="needs a baseline"):
        PPO(Alone(), curriculum="regret").init(0)
