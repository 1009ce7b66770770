import jax
import numpy as np
import pytest

import jaxcluster
from jaxcluster.dynamics.packed import Bits, Lanes, Packed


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


def test_adding_a_fields_one_to_the_word_raises_that_field_alone():
    record = Record(np.int32(0b0011) + 2 * Record.count.one)
    assert (record.flag, record.count) == (True, 3)


def test_one_sum_of_words_counts_in_every_lane():
    lanes, owners = Lanes(3), np.array([0, 2, 2, 2, 3, 2, 2, 2, 2], np.int32)
    assert lanes.read(lanes.word(1, owners).sum(), np.arange(4)).tolist() == [1, 0, 7, 1]
