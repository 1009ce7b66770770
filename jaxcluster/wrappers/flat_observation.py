"""Any observation as one float32 vector, in a range that suits a network."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.errors import UsageError
from jaxcluster.core.spaces import Box, Space, Tree

_WIDEST = 256  # a field with a wider range mostly stays near one end of it
_LARGEST = float(np.finfo(np.float32).max)


def boxes(space: Space) -> Any:
    """A pytree like the space's members, with a `Box` for each array."""
    if isinstance(space, Tree):
        return jax.tree.map(boxes, space.spaces)
    if not isinstance(space, Box):
        raise UsageError(f"an adapter needs spaces made of Box and Tree, not {space!r}")
    return space


def _range(box: Box) -> tuple[np.ndarray, np.ndarray]:
    return box.low.astype(np.float64).clip(-_LARGEST).ravel(), box.high.astype(np.float64).clip(None, _LARGEST).ravel()


def _is_narrow(box: Box) -> bool:
    low, high = _range(box)
    return bool((high - low <= _WIDEST).all())


def _scaled(box: Box, value: Any) -> jax.Array:
    value, (low, high) = jnp.ravel(value).astype(jnp.float32), _range(box)
    if not _is_narrow(box):
        return jnp.clip(jnp.arcsinh(value) / 16, -1, 1)
    if not low.any() and (high == 1).all():
        return value
    scale = 1 / np.where(high > low, high - low, 1)
    return jnp.clip((value - low.astype(np.float32)) * scale.astype(np.float32), 0, 1)


def flatten(space: Space, observation: Any) -> jax.Array:
    """The fields in order. One with a narrow range is scaled to [0, 1]; others become arcsinh(x) / 16, in [-1, 1]."""
    return jnp.concatenate(jax.tree.leaves(jax.tree.map(_scaled, boxes(space), observation)))


def flat_space(space: Space) -> Box:
    least = [np.where(_is_narrow(box) | (box.low.ravel() >= 0), 0, -1) for box in jax.tree.leaves(boxes(space))]
    low = np.concatenate(least)
    return Box(low, 1, low.shape)
