"""What a curriculum may choose, and what it is told."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster import Dial, Level, Outcomes
from jaxcluster.agents import MlpNetwork, TrainConfig, curriculum, levels, ppo
from jaxcluster.agents.learner import Learner
from jaxcluster.core import dials
from jaxcluster.core.errors import UsageError
from tests.curricula import Always, Ramp, Stakes, StakesParams

ENV, PARAMS = Stakes(), Stakes.default_params
CONFIG = TrainConfig(num_envs=8, rollout_length=4, minibatches=2)
NETWORK = MlpNetwork((2,), width=2)


class Recorder(jaxcluster.Curriculum):
    """Its state is the last outcomes. There is no prize, so a return depends on the level alone."""

    def init(self, key, params):
        each = jnp.zeros(CONFIG.batch_size, jnp.float32)
        level = Level(jnp.zeros((len(each), 2)), {"prize": each}, each.astype(jnp.uint32), each)
        whole = each.astype(jnp.int32)
        return Outcomes(each > 0, level, each, whole, {"last_step": whole}, each, whole)

    def draw(self, key, state, params):
        luck = 2 * jax.random.uniform(jax.random.fold_in(key, 0))
        return Level([1, luck], {"prize": 0.0}, jax.random.bits(jax.random.fold_in(key, 1)), tag=-luck)

    def measure(self, last_state):
        return -last_state["t"]

    def update(self, key, state, outcomes, params):
        return outcomes


@pytest.fixture(scope="module")
def recorded():
    """The outcomes and the advantages of 6 updates, as [24 steps, 8 episodes]."""
    kept = []

    class Watched(Learner):
        def collect(self, *arguments):
            kept.append(super().collect(*arguments))
            return kept[-1]

    learner = Watched(ENV, NETWORK, own_curriculum=Recorder())

    def update(state, _):
        following = learner.update(state, PARAMS, CONFIG, 6)[0]
        episodes, (_, _, steps), _ = kept[-1]
        last = learner.values(state, episodes, PARAMS, CONFIG)
        return following, (following.curriculum, ppo.advantages(steps, last, CONFIG.discount, CONFIG.gae_lambda))

    outcomes, advantages = jax.jit(lambda: jax.lax.scan(update, learner.init(0, PARAMS, CONFIG), length=6)[1])()
    by_step = jax.tree.map(lambda leaf: np.reshape(leaf, (24, 8, *leaf.shape[2:])), jax.device_get(outcomes))
    return by_step, np.reshape(advantages, (24, 8))


def test_a_level_comes_back_with_its_episode_and_replays_it(recorded):
    told = jax.tree.map(lambda leaf: leaf[recorded[0].finished], recorded[0])
    assert len(told.returns) > 40 and told.lengths.min() == 1 and told.lengths.max() > CONFIG.rollout_length
    np.testing.assert_array_equal(told.level.tag, -told.level.dials[:, 1])
    np.testing.assert_array_equal([told.metrics["last_step"], -told.measures], [told.lengths] * 2)

    def replay(level):
        params = PARAMS.replace(**dials.changes_of(ENV, PARAMS, level))
        return jaxcluster.rollout(ENV, Always(), jax.random.key(level.seed), params).reward.sum()

    np.testing.assert_allclose(jax.jit(jax.vmap(replay))(told.level), told.returns, rtol=1e-5)


def test_the_value_error_is_of_the_whole_episode_across_rollouts(recorded):
    told, advantages = recorded
    steps, episodes = np.nonzero(told.finished)
    spans = [advantages[t + 1 - told.lengths[t, i] : t + 1, i] for t, i in zip(steps, episodes, strict=True)]
    expected = [np.maximum(span, 0).mean() for span in spans]
    assert advantages.min() < 0 < max(expected)
    np.testing.assert_allclose(told.value_error[told.finished], expected, atol=1e-4)


def test_the_mean_of_outcomes_counts_only_finished_episodes():
    some, none = (Outcomes(np.array(flags), *[None] * 6) for flags in ([True, False, True], [False] * 3))
    values = np.array([1, np.nan, 2], np.float32)
    assert (some.mean(values), none.mean(values), none.mean(values, 7)) == (1.5, 0, 7)


@pytest.mark.parametrize(
    ("position", "steps", "loud"), [(-1, 1, False), (0.7, 2, False), (0.8, 3, False), (1.4, 4, False), (1.6, 5, True)]
)
def test_integers_are_rounded_and_booleans_change_halfway(position, steps, loud):
    changes = dials.changes_of(ENV, PARAMS, Level(jnp.array([1.0, position])))
    assert (changes["steps"], changes["loud"]) == (steps, loud)
    assert (changes["steps"].dtype, changes["loud"].dtype) == (np.int32, np.bool_)


def test_episodes_are_counted_at_the_nearest_mark_of_the_dials_that_move():
    changes = {"prize": jnp.array([0.0, 0.2, 0.3, 1.0, 1.0, 2.5, 4.0, 9.0])}
    np.testing.assert_array_equal(8 * dials.shares(ENV, PARAMS, changes), [[2, 1, 2, 1, 2]])
    assert dials.shares(ENV, PARAMS, {}).size == 0


def test_adaptive_draws_a_dial_without_a_signal_uniformly():
    assert isinstance(curriculum.choose(ENV, CONFIG), curriculum.Uniform)
    env = with_(dials=(Dial("prize", "prize"), Dial("luck", "luck", lambda state: (state["t"], 6))))
    plan = curriculum.choose(env, CONFIG)
    state = plan.init(None, PARAMS)
    drawn = jax.vmap(lambda key: plan.draw(key, state, PARAMS).dials)(jax.random.split(jax.random.key(0), 500))
    np.testing.assert_allclose(drawn.max(0), [2, 0.5], atol=0.03)
    assert list(plan.report(state)) == ["luck_dial"]


def with_(**attributes):
    return type("Changed", (Stakes,), attributes)()


class Sized(StakesParams):
    size: int = jaxcluster.core.settings.option(2, "static")


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"presets": {"default": PARAMS, "calm": PARAMS}}, "lacks harsh"),
        ({"dials": (Dial("a", "price"),)}, "'price'; did you mean 'prize'"),
        ({"dials": (Dial("a", "prize"), Dial("b", "prize"))}, "parameter prize twice"),
        ({"dials": (Dial("a", "prize"), Dial("a", "luck"))}, "dial a twice"),
        ({"dials": ("prize",)}, "must be a tuple of jaxcluster.Dial"),
        ({"dials": (Dial("a", "size"),), "default_params": Sized()}, "size, which is static"),
        ({"default_params": StakesParams(prize=np.ones(2))}, "prize of this environment is an array"),
    ],
)
def test_dials_that_cannot_move_are_refused(attributes, message):
    with pytest.raises(UsageError, match=message):
        curriculum.choose(with_(**attributes), CONFIG)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("two words", "prize"), "one word"),
        (("a", []), "names of the parameters"),
        (("a", "prize", 0.5), "function of a state"),
        (("a", "prize", len, 0.1, 0.9), "must not exceed"),
    ],
)
def test_a_wrong_dial_is_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        Dial(*arguments)


@pytest.mark.parametrize(
    ("method", "gives", "message"),
    [
        ("draw", {"prize": 1.0}, "must return a Level"),
        ("draw", Level([1.0]), r"one position for each dial \(prize, luck\)"),
        ("draw", Level(params={"price": 1.0}), "did you mean 'prize'"),
        ("draw", Level(seed=0.5), "one whole number"),
        ("draw", Level(tag="easy"), "numbers and arrays"),
        ("update", {"seen": 0.5}, r"like that of init \(seen int32\[\]\), and returned another \(seen float32"),
        ("report", {"seen": np.ones(2)}, "single numbers"),
    ],
)
def test_a_wrong_curriculum_is_refused_before_compiling(method, gives, message):
    learner = Learner(ENV, NETWORK, own_curriculum=type("Wrong", (Ramp,), {method: lambda *_: gives})())
    with pytest.raises(UsageError, match=message):
        jax.eval_shape(lambda: learner.chunk(learner.init(0, PARAMS, CONFIG), PARAMS, CONFIG, 1, 1))


def test_a_seed_is_kept_for_a_curriculum_that_wants_nothing_back():
    plan = type("Deaf", (Ramp,), {"follows_episodes": False})()
    assert levels.draw(plan, ENV, jax.random.key(0), {"seen": 0}, PARAMS)[1].seed is not None
    assert levels.draw(curriculum.Uniform(ENV), ENV, jax.random.key(0), (), PARAMS)[1] is None
