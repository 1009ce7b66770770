import jax
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.spaces import Box, Discrete, MultiDiscrete, Tree, bool_box

SPACES = [
    Box(-1, 2, (3,)),
    Box(-np.inf, np.inf, (2,)),
    Box(5, np.inf),
    Discrete(4),
    MultiDiscrete([2, 3], start=[0, -1]),
    bool_box(2),
    Tree({"a": Discrete(2), "b": (Box(0, 1), bool_box(3))}),
]


@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_samples_are_members_and_vary(space):
    samples = jax.vmap(space.sample)(jax.random.split(jax.random.key(0), 64))
    assert jax.vmap(space.contains)(samples).all()
    assert all(len(np.unique(leaf)) > 1 for leaf in jax.tree.leaves(samples))


@pytest.mark.parametrize(
    ("space", "value"),
    [
        (Discrete(4), 4),
        (Discrete(4), -1),
        (Discrete(4), 1.0),
        (Box(0, 1), np.nan),
        (Box(0, 1), [0.5]),
        (SPACES[-1], {"a": 0}),
    ],
)
def test_outsiders(space, value):
    assert not space.contains(value)


@pytest.mark.parametrize("wrong", [np.nan, np.inf, -np.inf, 1e20])
def test_what_is_no_integer_is_coerced_to_an_outsider(wrong):
    assert Discrete(4).coerce(wrong) == -1
    assert MultiDiscrete([2, 3], start=[0, -1]).coerce([1, wrong]).tolist() == [-1, -2]


def test_numbers_of_any_type_are_coerced_to_their_whole_part():
    for value in 1, 1.0, 1.5, True, np.uint8(1), np.float16(1):
        coerced = Discrete(4).coerce(value)
        assert coerced == 1 and coerced.dtype == np.int32
    assert np.isnan(Box(0, 1).coerce(np.nan))


@pytest.mark.parametrize("id", ["Queue-v0", "Autotune-v0"])
def test_a_nan_action_is_illegal(id):
    env, key = jaxcluster.make(id), jax.random.key(0)

    def flagged(action):
        state = env.reset(key, env.default_params)[0]
        if id == "Queue-v0":  # its first step only brings the first jobs
            state = env.step(key, state, 0, env.default_params)[0]
        return env.step(key, state, action, env.default_params)[1].info["illegal_action"]

    assert jax.jit(flagged)(np.full(env.action_space.shape, np.nan, np.float32))
