"""Indexing and choosing within one episode, in forms that stay fast under `vmap`."""

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxcluster.core.fusion import by_platform, fusion_barrier

T = TypeVar("T")

# For a record that holds NumPy arrays on the host and JAX arrays in compiled code. A type checker cannot tell which.
if TYPE_CHECKING:
    AnyArray = Any
else:
    AnyArray = jax.Array | np.ndarray

# Up to this many segments, comparing every value with every segment beats a scatter.
_DENSE_SEGMENTS = 32
_SHORT_AXIS = 32
# An accelerator gives a reduction a kernel of its own, so there one of up to this many entries is written out.
_TINY_AXIS = 8


def padded(size: int) -> int:
    """`size` rounded up to whole CPU vectors. A loop over 32 entries is a third quicker than one over 30."""
    return -(-size // 8) * 8


def foldable(size: int) -> int:
    """`size` rounded up to a length that `reduce_min` and `reduce_sum` split evenly."""
    step = 8 if size <= 32 else 32 if size <= 256 else 128
    return -(-size // step) * step


def one_hot(index: ArrayLike, size: int) -> jax.Array:
    """bool[size], true at `index` alone; all false for an index out of range, -1 included."""
    return jnp.arange(size, dtype=jnp.int32) == index


def take(table: ArrayLike, index: ArrayLike) -> jax.Array:
    """`table[index]`, with an index out of range clamped: -1 reads the first entry, not the last."""
    return jnp.asarray(table).at[index].get(mode="clip", wrap_negative_indices=False)


def take_along(table: jax.Array, index: jax.Array) -> jax.Array:
    """`take` for a [size, ...] and an index of [count, ...], whose further axes, if any, are a batch."""
    return jnp.take_along_axis(table, index.clip(0, len(table) - 1), 0, mode="promise_in_bounds")


def batch_last(tree: T) -> T:
    """Every leaf with its first axis moved to the end."""
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1), tree)


def row(table: T, index: ArrayLike) -> T:
    """`take` on every leaf."""
    return jax.tree.map(lambda column: take(column, index), table)


def put(table: T, index: ArrayLike, value: T) -> T:
    """`table` with one row replaced, on every leaf; unchanged for an index out of range."""
    return jax.tree.map(lambda column, new: jnp.where(one_hot(index, len(column)), new, column), table, value)


def add_at(table: jax.Array, index: ArrayLike, value: ArrayLike) -> jax.Array:
    """Adds to one row, in place; nothing for an index out of range. On a long table that beats a pass over it."""
    return table.at[index].add(value, mode="drop", wrap_negative_indices=False)


def set_at(table: jax.Array, index: ArrayLike, value: ArrayLike) -> jax.Array:
    return table.at[index].set(value, mode="drop", wrap_negative_indices=False)


def bits_at(index: ArrayLike, size: int) -> jax.Array:
    """`one_hot` as int32 words, each with all its bits set or none, and with no comparison that LLVM could see."""
    offset = jnp.arange(size, dtype=jnp.int32) - index
    return (offset - 1 >> 31) - (offset >> 31)


def put_by_bits(table: T, index: ArrayLike, value: T) -> T:
    """`put` for short columns of int32. In a loop, `put` becomes masked stores, which some CPUs are slow at."""
    return jax.tree.map(lambda old, new: old ^ (old ^ new) & bits_at(index, len(old)), table, value)


def put_in_place(table: T, index: ArrayLike, value: T) -> T:
    """`put` for a table that nothing reads afterwards. A CPU then writes the one row alone."""

    def in_place() -> T:
        return jax.tree.map(lambda column, new: set_at(column, index, new), table, value)

    return by_platform(cpu=in_place, accelerator=lambda: put(table, index, value))


def segment_sum(values: jax.Array, segment: jax.Array, size: int) -> jax.Array:
    """The sum of `values` for each segment from 0 to `size` - 1. Others are left out."""
    if size <= _DENSE_SEGMENTS:
        member = segment[:, None] == jnp.arange(size, dtype=segment.dtype)
        return jnp.where(member, values[:, None], 0).sum(0, dtype=values.dtype)
    return jnp.zeros(size, values.dtype).at[segment].add(values, mode="drop", wrap_negative_indices=False)


def short_segment_sum(values: jax.Array, segment: jax.Array, size: int) -> jax.Array:
    """`segment_sum` for int32 sums from 0 to 65,535. A CPU takes half the time, with two segments to a word."""

    def in_pairs() -> jax.Array:
        shifted, word = fusion_barrier((values << 16 * (segment & 1), segment >> 1))
        pairs = fusion_barrier(segment_sum(shifted, word, (size + 1) // 2))
        return jnp.stack([pairs & 0xFFFF, pairs >> 16 & 0xFFFF], axis=1).reshape(-1)[:size]

    return by_platform(cpu=in_pairs, accelerator=lambda: segment_sum(values, segment, size))


def bit_set(mask: jax.Array) -> jax.Array:
    """Up to 32 flags as the bits of one int32."""
    return (mask.astype(jnp.int32) << jnp.arange(len(mask), dtype=jnp.int32)).sum(dtype=jnp.int32)


def has_bit(word: jax.Array, place: jax.Array) -> jax.Array:
    """The flag at `place` of a `bit_set`."""
    return word >> place & 1 == 1


def nth_set_bit(word: jax.Array, nth: jax.Array) -> jax.Array:
    """The place of set bit number `nth`, from 0, by bisection."""
    place = jnp.zeros_like(nth)
    for width in (16, 8, 4, 2, 1):
        below = jax.lax.population_count(word & ((1 << place + width) - 1))
        place = jnp.where(below <= nth, place + width, place)
    return place


def first_places(first: jax.Array, second: jax.Array, size: int) -> jax.Array:
    """The first `size` of: the indices where `first` holds, those where `second` does, the rest. Each is in order.

    The two masks must not overlap.
    """
    if len(first) > _SHORT_AXIS:
        return jnp.argsort(jnp.where(first, 0, jnp.where(second, 1, 2)), stable=True)[:size].astype(jnp.int32)
    words, nth = fusion_barrier((bit_set(first), bit_set(second))), jnp.arange(size, dtype=jnp.int32)
    firsts, both = jax.lax.population_count(words[0]), jax.lax.population_count(words[0] | words[1])
    word = jnp.where(nth < firsts, words[0], jnp.where(nth < both, words[1], ~(words[0] | words[1])))
    return nth_set_bit(word, nth - jnp.where(nth < firsts, 0, jnp.where(nth < both, firsts, both)))


def _folded(
    combine: Callable[..., jax.Array], finish: Callable[[jax.Array], jax.Array], values: jax.Array
) -> jax.Array:
    """A reduction of the last axis that first combines slices of it.

    On a CPU, XLA stores an axis of over 32 entries and then reduces it without vectors, at five times the cost.
    """
    size = values.shape[-1]
    if size <= _SHORT_AXIS:
        return finish(values)
    parts = min(8, -(-size // _SHORT_AXIS))
    width = size // parts
    slices = [jax.lax.slice_in_dim(values, i * width, (i + 1) * width, axis=-1) for i in range(parts)]
    result = _folded(combine, finish, functools.reduce(combine, slices))
    return combine(result, finish(values[..., parts * width :])) if size % parts else result


def _reduction(
    combine: Callable[..., jax.Array], finish: Callable[[jax.Array], jax.Array]
) -> Callable[[jax.Array], jax.Array]:
    """`finish`, which reduces the last axis by `combine`; on a CPU a long axis is folded, elsewhere a tiny one."""

    def written_out(values: jax.Array) -> jax.Array:
        return functools.reduce(combine, jnp.unstack(values, axis=-1))

    @jax.jit
    def of_tiny_axis(values: jax.Array) -> jax.Array:
        return by_platform(values, cpu=finish, accelerator=written_out)

    @jax.jit
    def of_long_axis(values: jax.Array) -> jax.Array:
        return by_platform(values, cpu=functools.partial(_folded, combine, finish), accelerator=finish)

    def reduce(values: jax.Array) -> jax.Array:
        size = values.shape[-1]
        return (of_long_axis if size > _SHORT_AXIS else of_tiny_axis if 0 < size <= _TINY_AXIS else finish)(values)

    return reduce


reduce_min = _reduction(jax.lax.min, lambda values: values.min(-1))
reduce_max = _reduction(jax.lax.max, lambda values: values.max(-1))
reduce_sum = _reduction(jax.lax.add, lambda values: values.sum(-1, dtype=values.dtype))
reduce_any = _reduction(jax.lax.bitwise_or, lambda mask: mask.any(-1))
reduce_or = _reduction(jax.lax.bitwise_or, lambda words: jnp.bitwise_or.reduce(words, axis=-1))


def as_sortable(values: jax.Array) -> jax.Array:
    """Floats that are 0 or more as int32 in the same order, whose `max` a CPU finds sooner."""
    return jax.lax.bitcast_convert_type(values, jnp.int32)


def as_float(words: jax.Array) -> jax.Array:
    """Undoes `as_sortable`."""
    return jax.lax.bitcast_convert_type(words, jnp.float32)


def blend(mask: jax.Array, chosen: jax.Array, other: ArrayLike = 0) -> jax.Array:
    """`where` for 32-bit values, by their bits. Along a short axis, a CPU would branch for each float."""
    bits, others = as_sortable(chosen), as_sortable(jnp.asarray(other, chosen.dtype))
    return jax.lax.bitcast_convert_type(others ^ (bits ^ others) & -mask.astype(jnp.int32), chosen.dtype)


def running_count(mask: jax.Array) -> jax.Array:
    """The `cumsum` of a long mask, by counting the bits of its words."""
    rows = jnp.pad(mask, (0, -len(mask) % 32)).reshape(-1, 32)
    words = fusion_barrier(jax.vmap(bit_set)(rows))
    each = jax.lax.population_count(words)
    before = fusion_barrier(jnp.cumsum(each, dtype=jnp.int32) - each)
    within = jax.lax.population_count(words[:, None] << 31 - jnp.arange(32, dtype=jnp.int32))
    return (before[:, None] + within).ravel()[: len(mask)]


def count(mask: jax.Array) -> jax.Array:
    return reduce_sum(mask.astype(jnp.int32))


def masked_argmin(rank: ArrayLike, mask: ArrayLike) -> jax.Array:
    """The first index of the least integer `rank` where `mask` holds, or -1 if it holds nowhere.

    The index rides in the low bits of the rank, so this is one plain `min`, several times quicker
    than `argmin`. `rank` times twice the length must fit in int32.
    """
    size = jnp.shape(mask)[0]
    shift = (size - 1).bit_length()
    nothing = jnp.iinfo(jnp.int32).max >> shift
    ranks = jnp.where(mask, jnp.asarray(rank, jnp.int32), nothing)
    best = reduce_min(ranks << shift | jnp.arange(size, dtype=jnp.int32))
    return jnp.where(best >> shift == nothing, -1, best & ((1 << shift) - 1))


def masked_argmax(score: jax.Array, mask: ArrayLike) -> jax.Array:
    """The first index of the largest float `score` where `mask` holds; 0 if it holds nowhere."""
    if len(score) > _TINY_AXIS:
        return _argmax(score, mask)
    return by_platform(score, mask, cpu=_argmax, accelerator=_tiny_argmax)


def _argmax(score: jax.Array, mask: ArrayLike) -> jax.Array:
    return jax.lax.argmax(jnp.where(mask, score, -jnp.inf), 0, jnp.int32)


@jax.jit
def _tiny_argmax(score: jax.Array, mask: ArrayLike) -> jax.Array:
    """As in `argmax`, NaN is the largest."""
    mask = jnp.broadcast_to(mask, score.shape)
    index, best = jnp.int32(0), jnp.asarray(-jnp.inf)
    for place in range(len(score)):
        better = mask[place] & ~(score[place] <= best) & ~jnp.isnan(best)
        index, best = jnp.where(better, place, index), jnp.where(better, score[place], best)
    return index


def entrywise(function: Callable[..., T], *tables: Any) -> T:
    """`function(*tables)`, where it treats each of their few rows alone, and the result is about to be reduced.

    An accelerator gets it written out for each row. Otherwise XLA would give it a kernel of its own.
    """

    def by_row(*tables: Any) -> T:
        places = range(len(jax.tree.leaves(tables)[0]))
        results = [function(*jax.tree.map(operator.itemgetter(place), tables)) for place in places]
        return jax.tree.map(lambda *entries: jnp.stack(entries), *results)

    return by_platform(*tables, cpu=function, accelerator=by_row)


def count_down(timer: jax.Array) -> jax.Array:
    return jnp.maximum(timer - 1, 0)


def ratio(part: ArrayLike, whole: ArrayLike) -> jax.Array:
    """part / max(1, whole), in float32."""
    return jnp.asarray(part, jnp.float32) / jnp.maximum(whole, 1).astype(jnp.float32)
