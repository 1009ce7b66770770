import jax
import numpy as np
import pytest

import jaxcluster
from jaxcluster.dynamics.packed import Bits, Packed


class Record(Packed):
    flag = Bits()
    count = Bits(3)


def test_a_record_prints_its_fields_or_whatever_stands_in_for_its_word():
    record = Record(np.array([0b1011], np.int32))
    assert repr(record) == "Record(flag=[ True], count=[5])"
    assert repr(jax.tree.map(np.shape, record)) == "Record(word=(1,))"
    assert repr(jax.tree.map(lambda word: word / 2, record)) == "Record(word=array([5.5]))"


@pytest.mark.parametrize("id", ["Trust-v0", "SentinelTask1-v0"])
def test_the_shapes_of_a_state_can_be_printed(id):
    env = jaxcluster.make(id)
    assert "word=ShapeDtypeStruct" in str(jax.eval_shape(env.reset, jax.random.key(0), env.default_params)[0])
