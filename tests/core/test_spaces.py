import jax
import numpy as np
import pytest

from jaxcluster.core.spaces import Box, Discrete, MultiDiscrete, Tree, flags

SPACES = [
    Box(-1, 2, (3,)),
    Box(-np.inf, np.inf, (2,)),
    Box(5, np.inf),
    Discrete(4),
    MultiDiscrete([2, 3], start=[0, -1]),
    flags(2),
    Tree({"a": Discrete(2), "b": (Box(0, 1), flags(3))}),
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
