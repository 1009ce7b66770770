"""What a user finds in a family's package. Nothing here compiles."""

import re
import typing
from pathlib import Path

import jax
import jax.numpy as jnp
import jaxtyping
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.errors import UsageError
from jaxcluster.envs import autotune

FAMILIES = {
    "sentinel": ("SentinelTask3-v0", {}),
    "fleet": ("Fleet-v0", {"packing": True, "num_slots": 5}),
    "queue": ("Queue-v0", {}),
    "health": ("Health-v0", {}),
    "dag": ("Dag-v0", {}),
    "placement": ("Placement-v0", {}),
}


def first_shapes(env):
    return jax.eval_shape(env.reset, jax.random.key(0), env.default_params)


def annotated_arrays(record, path=""):
    """Each array of a nested record, with its field's annotation."""
    for name, kind in getattr(type(record), "__annotations__", {}).items():
        value = getattr(record, name)
        if isinstance(value, jax.Array):
            yield path + name, value, kind
        else:
            yield from annotated_arrays(value, f"{path}{name}.")


def is_as_annotated(value, kind):
    """A record with a variadic axis, such as `*slots`, is used at several shapes, so only its dtype is checked."""
    if getattr(kind, "dim_str", "").strip().startswith("*"):
        return isinstance(value, kind.dtype[jax.Array, "..."])
    return isinstance(value, typing.get_args(kind) or kind)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_exports_its_types_and_their_arrays_are_as_annotated(name):
    family, (id, options) = getattr(jaxcluster.envs, name), FAMILIES[name]
    env = jaxcluster.make(id, **options)
    exported = [getattr(family, one) for one in family.__all__]
    assert any(isinstance(env.default_params, one) for one in exported if isinstance(one, type))

    def check():
        state, timestep = env.reset(jax.random.key(0), env.default_params)
        assert type(timestep.observation) is family.Observation
        seen = list(annotated_arrays(timestep.observation))
        assert len(seen) == len(jax.tree.leaves(timestep.observation))
        for arrays in (seen, annotated_arrays(state)):
            with jaxtyping.jaxtyped("context"):  # within which an axis of one name has one length
                wrong = [path for path, value, kind in arrays if not is_as_annotated(value, kind)]
            assert wrong == []

    jax.eval_shape(check)


def test_the_sentinel_page_lists_the_features_in_order():
    env = jaxcluster.make("SentinelTask1-v0")
    entities = jax.eval_shape(lambda seen: seen.entities(), first_shapes(env)[1].observation)
    page = (Path(__file__).parents[2] / "docs/sentinel.md").read_text()
    rows = re.findall(r"^\| (jobs|gpus|workers|cluster) \| (.*) \|$", page, re.MULTILINE)
    assert {table: tuple(re.findall(r"`(\w+)`", cell)) for table, cell in rows} == entities.names._asdict()
    for table, names in entities.names._asdict().items():
        assert len(names) == getattr(entities, table).shape[0]


def test_the_eight_numbers_are_where_their_names_say():
    values = {entry.name.lower(): (entry + 1) / 10 for entry in autotune.Entry}
    vector = autotune.StateEncoder(1, 1, 1).encode(**values)
    np.testing.assert_allclose([vector[entry] for entry in autotune.Entry], list(values.values()), rtol=1e-6)


@pytest.mark.parametrize("id", ["Autotune-v0", "Queue-v0"])
def test_an_array_is_refused_where_one_integer_is_due(id):
    env = jaxcluster.make(id)
    with pytest.raises(UsageError, match="an action is one integer"):
        jax.eval_shape(
            lambda state: env.step(jax.random.key(0), state, [1, 2], env.default_params), first_shapes(env)[0]
        )


def test_priorities_with_their_axes_swapped_are_refused():
    seen = first_shapes(jaxcluster.make("Fleet-v0", num_slots=5))[1].observation
    with pytest.raises(UsageError, match=r"priority must broadcast to \[3, 5\]"):
        jax.eval_shape(lambda seen: seen.action(jnp.zeros((5, 3))), seen)
