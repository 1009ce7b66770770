import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.settings import plain_values


class Example(jaxcluster.Params):
    chance: float = jaxcluster.param(0.1, low=0, high=1)
    count: int = 3
    on: bool = True


def test_replace_casts_so_that_nothing_is_traced_again():
    traces = []
    use = jax.jit(lambda params: traces.append(params) or params.chance)
    for value in (1, 0.5, np.float64(0.25), jnp.asarray(0.75), np.int64(0)):
        assert use(Example().replace(chance=value, count=4.0)) == value
    assert len(traces) == 1


def test_replace_inside_vmap():
    mapped = jax.vmap(lambda chance: Example().replace(chance=chance).chance)(jnp.arange(2))
    assert mapped.dtype == jnp.float32 and mapped.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"chance": 1.5}, "chance must be between 0 and 1, not 1.5"),
        ({"chance": -0.1}, "between 0 and 1"),
        ({"chance": float("nan")}, "not nan"),
        ({"chance": np.array([0.5, 2])}, "not 2"),
        ({"chance": "high"}, "must be a number"),
        ({"count": 2.5}, "whole number"),
        ({"count": 2**31}, "count must be between"),
        ({"chanse": 0.5}, "did you mean 'chance'"),
    ],
)
def test_bad_values_are_refused_by_name(changes, message):
    with pytest.raises(ValueError, match=message):
        Example().replace(**changes)


def test_params_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Example().chance = 0.2


def test_plain_values_read_as_they_were_typed():
    assert plain_values(Example()) == {"chance": 0.1, "count": 3, "on": True}


def test_an_array_field_is_a_leaf_and_not_a_plain_value():
    class WithTrace(jaxcluster.Params):
        arrivals: np.ndarray
        load: float = 1.0

    params = WithTrace(arrivals=np.arange(5)).replace(load=2)
    assert [np.shape(leaf) for leaf in jax.tree.leaves(params)] == [(5,), ()]
    assert plain_values(params) == {"load": 2.0}
