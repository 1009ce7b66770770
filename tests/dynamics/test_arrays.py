import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jaxcluster.dynamics import arrays as ops
from jaxcluster.dynamics import ledger
from jaxcluster.dynamics.packed import Bits, Packed


@given(arrays(np.int32, 13, elements=st.integers(-1000, 1000)), arrays(np.bool_, 13))
def test_first_least(rank, mask):
    expected = min(np.flatnonzero(mask), key=lambda i: rank[i], default=-1)
    assert ops.masked_argmin(rank, mask) == expected


@pytest.mark.parametrize("size", [1, 5, 16, 33, 77])
@given(st.data())
def test_segment_sums(size, data):
    values = data.draw(arrays(np.int32, 16, elements=st.integers(0, 4095)))
    segment = data.draw(arrays(np.int32, 16, elements=st.integers(-1, size)))
    expected = [values[segment == i].sum() for i in range(size)]
    assert ops.segment_sum(values, segment, size).tolist() == expected
    assert ops.short_segment_sum(jnp.asarray(values), jnp.asarray(segment), size).tolist() == expected


def test_minus_one_never_means_the_last_entry():
    table = jnp.array([5, 6, 7])
    assert (ops.take(table, -1), ops.take(table, 3)) == (5, 7)
    assert ops.put(table, -1, 0).tolist() == ops.put(table, 3, 0).tolist() == [5, 6, 7]


class Record(Packed):
    low = Bits(7)
    flag = Bits()
    high = Bits(24)


@given(st.integers(0, 127), st.booleans(), st.integers(0, 2**24 - 1), st.integers(0, 127))
def test_packed_fields_do_not_disturb_each_other(low, flag, high, other):
    record = jax.tree.map(lambda word: word[0], Record.of(1, low=low, flag=flag, high=high)).replace(low=other)
    assert (record.low, record.flag, record.high) == (other, flag, high)


def test_a_record_must_fit_a_word():
    with pytest.raises(TypeError, match="33 bits"):
        type("TooWide", (Packed,), {"a": Bits(32), "b": Bits()})


def test_ledger_against_numbers_worked_by_hand():
    results = [(False, False)] * 2 + [(False, True)] + [(True, True)] * 3
    entries = sum(ledger.entry(jnp.bool_(bad), jnp.bool_(high)) for bad, high in results)
    counts = ledger.record(ledger.empty(2), jnp.array([0, entries + (3 << ledger.ENTRY_BITS)]))
    assert counts.tolist() == [[0, 0, 0, 0], [2, 1, 0, 3]]
    np.testing.assert_allclose(ledger.risk(counts), [[0.3, 0.3], [1.05 / 4, 3.3 / 5.5]], rtol=1e-6)


@pytest.mark.parametrize("size", [1, 32, 33, 100, 257, 2051])
def test_folded_reductions_miss_no_entry(size):
    marked = 1 - 3 * np.eye(size, dtype=np.int32)
    least, total = jax.jit(lambda rows: (ops.reduce_min(rows), ops.reduce_sum(rows)))(marked)
    assert set(least.tolist()) == {-2} and set(total.tolist()) == {size - 3}
    assert set(jax.jit(ops.reduce_max)(-marked).tolist()) == {2}
