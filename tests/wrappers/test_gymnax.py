import copy
import sys
import types

import jax
import numpy as np
import pytest

import jaxcluster
from jaxcluster import spaces
from jaxcluster.envs.trust.v1 import Kind
from jaxcluster.wrappers import GymnaxEnv
from jaxcluster.wrappers.bridge import flat_action_of
from jaxcluster.wrappers.flat_observation import flat_space, flatten
from tests.probes import Probe

KEY = jax.random.PRNGKey(0)


@pytest.mark.parametrize("cut", [False, True])
def test_both_signatures_reset_by_themselves_and_keep_the_last_observation(cut):
    five, six = (GymnaxEnv(Probe("constant", 2, cut), step_values=count) for count in (5, 6))
    params = copy.deepcopy(five.default_params).replace(scale=3)
    assert (params.max_steps_in_episode, params.scale, five.num_actions) == (2, 3, 2)
    (first, state), ends = five.reset(KEY, params), []
    for _ in range(4):
        terminated, truncated = six.step(KEY, state, 0)[3:5]
        seen, state, reward, done, info = five.step(KEY, state, 0, params)
        assert (reward, terminated, truncated) == (3, done and not cut, done and cut)
        assert (info["final_observation"][1], seen[1]) == (not cut, not (cut or done))
        ends.append(bool(done))
    assert ends == [False, True] * 2 and five.observation_space(params).contains(first)
    assert five.action_mask(state).tolist() == [True, True]


def test_gymnaxs_own_spaces_are_used_once_it_is_loaded(monkeypatch):
    theirs = types.SimpleNamespace(Discrete=lambda n: ("discrete", n), Box=lambda low, high, shape, dtype: shape)
    monkeypatch.setitem(sys.modules, "gymnax.environments.spaces", theirs)
    env = GymnaxEnv("Autotune-v0")
    assert (env.action_space(), env.observation_space()) == (("discrete", 10), (8,))


def test_flat_actions_count_through_each_type_with_the_last_part_fastest():
    actions = flat_action_of(jaxcluster.make("Trust-v0", num_jobs=4, num_gpus=3, num_workers=2))
    decoded = jax.jit(jax.vmap(actions.decode))(np.array([0, 1, 2, 6, 25, 35, 36, 37, -1])).tolist()
    assert decoded[:4] == [[0, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0], [0, 1, 0, 0]]
    assert decoded[4:] == [[1, 1, 0, 0], [3, 3, 0, 0], [4, 0, 0, 0], [-1] * 4, [-1] * 4] and actions.space.n == 37


def test_a_flat_observation_scales_narrow_fields_and_compresses_wide_ones():
    space = spaces.Tree(
        {"a": spaces.int_box(-1, 3, 2), "b": spaces.bool_box(), "c": spaces.float_box(-np.inf, np.inf, 2)}
    )
    seen = {"a": np.array([-1, 2]), "b": True, "c": np.array([-np.sinh(4), 1e30])}
    assert jax.jit(lambda seen: flatten(space, seen))(seen).tolist() == pytest.approx([0, 0.75, 1, -0.25, 1])
    assert flat_space(space).low.tolist() == [0, 0, 0, -1, -1]


def test_mistakes_name_their_cause():
    with pytest.raises(ValueError, match="5 or 6"):
        GymnaxEnv(Probe(), step_values=4)
    with pytest.raises(ValueError, match="is static"):
        GymnaxEnv(Probe()).default_params.replace(max_steps_in_episode=5)
    with pytest.raises(ValueError, match="expected an id"):
        GymnaxEnv(Probe)


def test_trust_v1_keeps_its_adversary_and_its_prices():
    env = GymnaxEnv(jaxcluster.make("Trust-v1", adversary="sneak", num_jobs=3, num_gpus=2, max_steps=12))
    params, tick = env.default_params.replace(adversary_probability=1, verify_cost=2), env.num_actions - 1

    @jax.jit
    def play(params):
        return env.step(KEY, env.reset(KEY, params)[1], tick, params)

    seen, state, _, _, info = play(params)
    assert env.observation_space(params).contains(seen) and not info["illegal_action"]
    assert set(env._bridge.env.unwrap_state(state.inner).roles.kind.tolist()) == {Kind.HONEST, Kind.SNEAK}
    assert (play(params.replace(verify_cost=1))[0] != seen).sum() == 1
