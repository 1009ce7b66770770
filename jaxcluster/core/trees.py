"""Small operations on pytrees."""

import hashlib
from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

T = TypeVar("T")


def select(condition: jax.Array, if_true: T, if_false: T) -> T:
    """`jnp.where` on every leaf, for a scalar condition."""
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), if_true, if_false)


def named_leaves(tree: Any) -> dict[str, Any]:
    """The leaves by their dotted paths, such as "jobs.status"."""
    leaves = jax.tree_util.tree_leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    """`named_leaves` on the host, with any random keys as their data."""
    return {
        name: np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)
        for name, leaf in named_leaves(tree).items()
    }


def stack_scalars(trees: Sequence[T]) -> tuple[T, Any]:
    """Settings that differ only in their scalars, as one tree and its `in_axes` for `vmap`.

    Larger arrays, such as a trace, are taken from the first tree and not copied.
    """
    stacked = jax.tree.map(lambda *leaves: leaves[0] if np.ndim(leaves[0]) else np.stack(leaves), *trees)
    return stacked, jax.tree.map(lambda leaf: None if np.ndim(leaf) else 0, trees[0])


def total_bytes(tree: Any) -> int:
    """The size of a pytree of arrays, or of their shapes."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def digest(tree: Any) -> bytes:
    """The SHA-256 of the bytes of a pytree's arrays."""
    return hashlib.sha256(b"".join(leaf.tobytes() for leaf in jax.tree.leaves(tree))).digest()


@jax.tree_util.register_static
class _Opaque:
    """Carries a plain object into `jit`. It equals only itself, so a changed object is traced anew."""

    def __init__(self, value: Any) -> None:
        self.value = value


def box(value: Any) -> Any:
    """`value` as an argument that `jit` accepts, even if it is no pytree. `unbox` undoes it."""
    return _Opaque(value) if jax.tree_util.all_leaves([value]) else value


def unbox(value: Any) -> Any:
    return value.value if isinstance(value, _Opaque) else value
