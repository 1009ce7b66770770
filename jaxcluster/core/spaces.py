"""What observations and actions look like."""

import abc
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jaxcluster.core.errors import UsageError

__all__ = ["Box", "Discrete", "MultiDiscrete", "Space", "Tree"]


class Space(abc.ABC):
    """The set of an environment's observations, or of its actions."""

    @abc.abstractmethod
    def sample(self, key: jax.Array) -> Any:
        """A random member, drawn without regard to any mask."""

    @abc.abstractmethod
    def contains(self, value: Any) -> jax.Array:
        """Whether `value` has the right structure, shape and kind of dtype, and is within bounds."""


class Box(Space):
    """An array between two bounds, ends included.

    Args:
        low: The least value, of all entries or of each. It may be -inf.
        high: The largest.
        shape: Of the array; () is a scalar.
        dtype: Its dtype, such as float32, int32 or bool.
    """

    def __init__(
        self, low: ArrayLike, high: ArrayLike, shape: Sequence[int] = (), dtype: DTypeLike = np.float32
    ) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.low = np.broadcast_to(np.asarray(low, dtype), self.shape)
        self.high = np.broadcast_to(np.asarray(high, dtype), self.shape)

    def sample(self, key: jax.Array) -> jax.Array:
        if self.dtype.kind != "f":
            low, high = self.low.astype(np.int32), self.high.astype(np.int32)
            return jax.random.randint(key, self.shape, low, high + 1, jnp.int32).astype(self.dtype)
        # An open side is sampled within 2 of the other one, or of -1.
        low = np.where(np.isfinite(self.low), self.low, np.minimum(self.high - 2, -1))
        high = np.where(np.isfinite(self.high), self.high, low + 2)
        return jax.random.uniform(key, self.shape, self.dtype, low, high)

    def contains(self, value: Any) -> jax.Array:
        value = jnp.asarray(value)
        if value.shape != self.shape or value.dtype.kind.replace("u", "i") != self.dtype.kind.replace("u", "i"):
            return jnp.asarray(False)
        return jnp.all((value >= self.low) & (value <= self.high))

    def coerce(self, value: Any) -> jax.Array:
        """An array or sequence in this dtype. Values out of range are the environment's to judge.

        Where integers are due, fractions are cut off, and an array with a NaN or a number too large for the dtype
        becomes one that is out of range throughout.
        """
        array = jnp.asarray(value)
        if array.shape != self.shape:
            kind = "integers" if self.dtype.kind == "i" else "values"
            raise ValueError(f"expected {self.low.size} {kind}, not an array of shape {array.shape}")
        cast = array.astype(self.dtype)
        if self.dtype.kind != "i" or array.dtype == self.dtype:
            return cast
        return jnp.where((cast == jnp.trunc(array)).all(), cast, self.low - 1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.low.min()}..{self.high.max()}, {self.dtype}{list(self.shape)})"


class Discrete(Box):
    """One int32 from 0 to n - 1.

    Args:
        n: The number of values.
    """

    def __init__(self, n: int) -> None:
        super().__init__(0, n - 1, (), np.int32)
        self.n = n


class MultiDiscrete(Box):
    """An int32 vector whose entry i takes `nvec[i]` values, from `start[i]` on.

    Args:
        nvec: The number of values of each entry.
        start: The least value of each entry, or of all.
    """

    def __init__(self, nvec: Sequence[int], start: Sequence[int] | int = 0) -> None:
        self.nvec = np.asarray(nvec)
        super().__init__(start, self.nvec + np.asarray(start) - 1, self.nvec.shape, np.int32)


class Tree(Space):
    """A pytree of arrays. `spaces` has the same structure, with a space in place of each array.

    Args:
        spaces: Such as a dictionary of spaces, or an instance of the observation's class with spaces in its fields.
    """

    def __init__(self, spaces: Any) -> None:
        self.spaces = spaces

    def sample(self, key: jax.Array) -> Any:
        spaces, structure = jax.tree.flatten(self.spaces)
        keys = jax.random.split(key, len(spaces))
        return jax.tree.unflatten(structure, [space.sample(keys[i]) for i, space in enumerate(spaces)])

    def contains(self, value: Any) -> jax.Array:
        try:
            verdicts = jax.tree.map(lambda space, part: space.contains(part), self.spaces, value)
        except (ValueError, TypeError):
            return jnp.asarray(False)
        return jnp.all(jnp.asarray(jax.tree.leaves(verdicts)))

    def __repr__(self) -> str:
        return f"Tree({self.spaces!r})"


def alike(first: Space, second: Space) -> bool:
    """Whether two spaces have the same kind, structure, shapes, dtypes and bounds."""
    if type(first) is not type(second):
        return False
    if isinstance(first, Tree) and isinstance(second, Tree):
        ours, theirs = jax.tree.flatten(first.spaces), jax.tree.flatten(second.spaces)
        return ours[1:] == theirs[1:] and all(map(alike, ours[0], theirs[0]))
    if isinstance(first, Box) and isinstance(second, Box):
        bounds = np.array_equal(first.low, second.low) and np.array_equal(first.high, second.high)
        return bounds and first.dtype == second.dtype
    return first == second


def require_same_size(chooser: str, action: Any, space: Space) -> None:
    """Refuses an action, or the shape of one, that has more or fewer entries than those of `space`."""
    needed = jax.eval_shape(lambda: space.sample(jax.random.key(0)))
    given, due = ([leaf.shape for leaf in jax.tree.leaves(tree)] for tree in (action, needed))
    if sum(map(math.prod, given)) != sum(map(math.prod, due)):
        raise UsageError(f"{chooser} gives actions of shape {given}, and the environment needs {due}")


# These three give a `Box`, typed as Any so that it can stand in for an array in an observation's class.


def int_box(low: int, high: int, *shape: int) -> Any:
    return Box(low, high, shape, np.int32)


def float_box(low: float, high: float, *shape: int) -> Any:
    return Box(low, high, shape)


def bool_box(*shape: int) -> Any:
    return Box(False, True, shape, np.bool_)
