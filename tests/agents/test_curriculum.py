import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.agents import EntityNetwork, TrainConfig, curriculum, train
from jaxcluster.agents.learner import Learner
from jaxcluster.core.dials import at_positions, changes_of
from jaxcluster.core.lineup import lineup
from jaxcluster.core.trajectory import advance, begin
from jaxcluster.envs.trust.observe import observe

ENV = jaxcluster.make("Trust-v0")
CONFIG = TrainConfig(curriculum_start=1.0, curriculum_spread=0.0, curriculum_margin=0.0)
PLAN = curriculum.Adaptive(ENV, CONFIG)


def start():
    return PLAN.init(None, ENV.default_params)


def updated(state, measures, finished):
    return PLAN.update(None, state, jaxcluster.Outcomes(finished, None, None, None, {}, None, measures), None)


def drawn(plan, key, state):
    return changes_of(ENV, ENV.default_params, plan.draw(key, state, ENV.default_params))


def levels(*dials, params=ENV.default_params):
    return {name: float(value) for name, value in at_positions(ENV, params, jnp.array(dials)).items()}


@pytest.mark.parametrize(("level", "preset"), [(0.0, "calm"), (1.0, "default"), (2.0, "harsh")])
def test_whole_levels_are_the_presets(level, preset):
    drawn = levels(level, level)
    assert drawn == pytest.approx({name: getattr(ENV.presets[preset], name) for name in drawn})


def test_each_dial_moves_its_own_parameters():
    assert list(levels(0.5, 1.5).values()) == pytest.approx([0.375, 0.125, 0.02, 0.1, 0.75])


def test_the_runs_own_parameters_are_the_middle_even_beyond_harsh():
    own = ENV.default_params.replace(attack_probability=0.8)
    assert [levels(x, 1.0, params=own)["attack_probability"] for x in (0.5, 1.0, 2.0)] == pytest.approx([0.4, 0.8, 0.8])


def after(state, finished, adversarial, failure):
    measures = jnp.broadcast_to(jnp.array([[adversarial, 100.0], [failure, 100.0]]), (100, 2, 2))
    return updated(state, measures, jnp.arange(100) < finished)


@pytest.mark.parametrize(
    ("adversarial", "failure", "expected"),
    [(81, 91, [1.1, 1.1]), (75, 85, [1, 1]), (69, 79, [0.9, 0.9]), (85, 79, [1.1, 0.9])],
)
def test_moves_worked_by_hand(adversarial, failure, expected):
    np.testing.assert_allclose(after(start(), 64, adversarial, failure).levels, expected)


def test_evidence_is_kept_until_there_is_enough():
    waiting = after(after(start(), 0, 0, 0), 63, 100, 100)
    np.testing.assert_array_equal(waiting.levels, 1)
    moved = after(waiting, 1, 0, 0)
    np.testing.assert_allclose(moved.levels, 1.1)
    assert moved.episodes == 0 and not moved.evidence.any()


SETTLED = {"random": (0, 0), "blind": (0.5, 2), "trust": (1.2, 1.8), "oracle": (2, 2)}


@jax.jit
def levels_under(policy):
    def episode(key, state):
        params = ENV.default_params.replace(**drawn(PLAN, key, state))
        player = begin(ENV, policy, key, params)
        player = jax.lax.fori_loop(
            0, ENV.max_steps, lambda t, now: advance(ENV, policy, key, t, now, params)[0], player
        )
        return PLAN.measure(player.state)

    def window(state, key):
        state = updated(state, jax.vmap(episode, (0, None))(jax.random.split(key, 64), state), jnp.ones(64, bool))
        return state, state.levels

    return jax.lax.scan(window, start(), jax.random.split(jax.random.key(0), 60))[1]


@pytest.mark.optimized
@pytest.mark.parametrize("name", SETTLED)
def test_where_fixed_policies_settle(name):
    policy = lineup({one: ENV.baselines[one] for one in SETTLED}, observe)[name]
    np.testing.assert_allclose(np.mean(levels_under(policy)[30:], 0), SETTLED[name], atol=0.25)


def test_uniform_covers_both_ends():
    draw = jax.vmap(lambda key: drawn(curriculum.Uniform(ENV), key, ()))
    attacks = draw(jax.random.split(jax.random.key(0), 2000))["attack_probability"]
    assert (attacks.min(), attacks.mean(), attacks.max()) == pytest.approx((0, 0.25, 0.5), abs=0.015)


def test_a_new_episode_gets_the_present_difficulty_and_a_running_one_keeps_its_own():
    env = jaxcluster.make("Trust-v0", num_jobs=4, num_gpus=2, num_workers=2, max_steps=12)
    learner, config = (
        Learner(env, EntityNetwork(4)),
        CONFIG.replace(curriculum_start=0.0, num_envs=64, rollout_length=11),
    )

    @jax.jit
    def run():
        state = learner.init(0, env.default_params, config)
        state = state.replace(curriculum=state.curriculum.replace(levels=jnp.full(2, 2.0)))
        late = state.episodes.state.inner.replace(t=jnp.where(jnp.arange(64) < 32, 6, 0))
        state = state.replace(episodes=state.episodes.replace(state=state.episodes.state.replace(inner=late)))
        episodes, (_, _, steps), _ = learner.collect(jax.random.key(0), state, env.default_params, config)
        return (
            steps.done.any(0),
            episodes.difficulty["cascade_probability"],
            episodes.state.inner.gpus.cascading,
        )

    restarted, chance, cascading = run()
    assert restarted.any() and not restarted.all()
    np.testing.assert_array_equal(chance, restarted)
    np.testing.assert_array_equal(cascading >= 0, restarted)


def test_settings_that_the_curriculum_would_ignore_are_refused():
    env = jaxcluster.make("SentinelTask3-v0")
    with pytest.raises(ValueError, match="sets attack_probability itself"):
        train(env, params=env.default_params.replace(attack_probability=0.9))
    with pytest.raises(ValueError, match="no dials"):
        train(env, {"curriculum": "uniform"})
