"""Statistical checks of the counter-based hash. Each bound is over five standard errors, or p < 1e-6."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxcluster.core.keys import Stream, between, fold_in

N, WORDS = 16384, 64


def seeded(seeds):
    return jax.vmap(jax.random.key)(seeds)


FAMILIES = {
    "neighbouring seeds": lambda: seeded(jnp.arange(N)),
    "split": lambda: jax.random.split(jax.random.key(0), N),
    "forks of one key": lambda: jax.vmap(lambda i: fold_in(jax.random.key(0), i))(jnp.arange(N)),
    "one fork of neighbouring seeds": lambda: jax.vmap(lambda key: fold_in(key, 0))(seeded(jnp.arange(N))),
    "a chain of forks": lambda: jax.lax.scan(lambda key, _: (fold_in(key, 1), key), jax.random.key(0), length=N)[1],
}


def words(keys):
    return np.asarray(jax.vmap(lambda key: Stream(key).bits(WORDS))(keys))


@pytest.fixture(scope="module", params=FAMILIES)
def bits(request):
    return words(FAMILIES[request.param]())


def test_every_bit_is_fair(bits):
    for bit in range(32):
        assert abs((bits >> bit & 1).mean() - 0.5) < 5.5 * 0.5 / np.sqrt(bits.size)


@pytest.mark.parametrize("shift", [0, 13, 26])
def test_neighbours_are_independent_along_a_stream_and_across_keys(bits, shift):
    cells = (bits >> shift & 63).astype(np.int64)
    for first, second in [(cells[:, ::2], cells[:, 1::2]), (cells[::2], cells[1::2])]:
        assert 1e-6 < stats.chisquare(np.bincount((64 * first + second).ravel(), minlength=4096)).pvalue < 1 - 1e-6


def test_no_two_positions_are_correlated(bits):
    correlation = np.corrcoef(bits.T.astype(np.float64)) - np.eye(WORDS)
    assert np.abs(correlation).max() < 5.5 / np.sqrt(N)


def test_rare_events_have_their_rate(bits):
    expected = bits.size / 1024
    assert abs((bits < 2**22).sum() - expected) < 5.5 * np.sqrt(expected)


def test_each_bit_of_the_key_flips_each_bit_of_the_output_half_the_time():
    data = np.random.default_rng(0).integers(0, 2**32, (512, 2), np.uint32)
    base = words(data)
    for position in range(64):
        other = data.copy()
        other[:, position // 32] ^= np.uint32(1 << position % 32)
        flips = (words(other) ^ base)[..., None] >> np.arange(32, dtype=np.uint32) & 1
        assert np.abs(flips.mean((0, 1)) - 0.5).max() < 5.5 * 0.5 / np.sqrt(base.size)


def test_a_fork_is_independent_of_its_parent():
    keys = FAMILIES["neighbouring seeds"]()
    parent, child = words(keys)[:, :8], words(jax.vmap(lambda key: fold_in(key, 0))(keys))[:, :8]
    assert np.abs(np.corrcoef(parent.T, child.T)[:8, 8:]).max() < 5.5 / np.sqrt(N)


def test_integers_are_uniform_with_both_ends():
    stream = Stream(jax.random.key(3))
    for drawn in [
        stream.integers(10, 75, 200_000),
        *(between(10, 75, u) for u in stream.coarse_pair(200_000)),
    ]:
        assert (drawn.min(), drawn.max()) == (10, 75)
        assert stats.chisquare(np.bincount(drawn)[10:]).pvalue > 1e-6


def test_the_largest_uniform_stays_in_range():
    highs = jnp.arange(20_000)
    np.testing.assert_array_equal(between(0, highs, jnp.float32(1 - 2.0**-24)), highs)


def test_a_stream_never_repeats_itself():
    stream = Stream(jax.random.key(0))
    assert not set(stream.bits(100).tolist()) & set(stream.bits(100).tolist())


def test_every_kind_of_key_works_and_a_batch_is_refused():
    np.testing.assert_array_equal(Stream(jax.random.PRNGKey(5)).bits(4), Stream(jax.random.key(5)).bits(4))
    assert len({int(Stream(jax.random.key(seed, impl="rbg")).bits()) for seed in range(4)}) == 4
    with pytest.raises(ValueError, match="one key"):
        Stream(jax.random.split(jax.random.key(0)))
