"""Many small outputs of a loop as one array. A `scan` writes each output in a kernel of its own."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def _as_words(leaf: jax.Array) -> jax.Array:
    words = leaf.astype(jnp.int32) if leaf.dtype == jnp.bool_ else jax.lax.bitcast_convert_type(leaf, jnp.int32)
    return words.reshape(len(leaf), -1).T


class Stacker:
    """`pack` one step's pytree of [episodes, ...] inside the loop, and `unpack` the loop's output after it."""

    def pack(self, tree: Any) -> tuple[jax.Array, list[jax.Array]]:
        """Flags and 32-bit numbers as int32[count, episodes], bit for bit; and any other leaves as they are."""
        leaves, self._structure = jax.tree.flatten(tree)
        fits = [leaf.dtype in (np.bool_, np.int32, np.uint32, np.float32) and leaf.size > 0 for leaf in leaves]
        self._forms = [
            jax.ShapeDtypeStruct(one.shape, one.dtype) if fit else None for one, fit in zip(leaves, fits, strict=True)
        ]
        words = [_as_words(leaf) for leaf, fit in zip(leaves, fits, strict=True) if fit]
        return jnp.concatenate(words), [leaf for leaf, fit in zip(leaves, fits, strict=True) if not fit]

    def unpack(self, stacked: tuple[jax.Array, list[jax.Array]]) -> Any:
        """The pytree, with the steps as a first axis."""
        words, others = stacked
        parts = iter(
            jax.lax.split(words, [math.prod(form.shape[1:]) for form in self._forms if form is not None], axis=1)
        )

        def restored(form: jax.ShapeDtypeStruct) -> jax.Array:
            own = next(parts).mT.reshape(len(words), *form.shape)
            return own != 0 if form.dtype == jnp.bool_ else jax.lax.bitcast_convert_type(own, form.dtype)

        rest = iter(others)
        return jax.tree.unflatten(
            self._structure, [next(rest) if form is None else restored(form) for form in self._forms]
        )
