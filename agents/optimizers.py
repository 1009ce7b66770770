"""Optimizers over all the weights as one vector, so that a step costs the same few kernels for any network."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxcluster.agents.config import TrainConfig

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Keller Jordan's quintic
_ITERATIONS = 3  # the usual 5 learn no better here
_ADAM_RMS = 0.2  # the usual size of Adam's steps, which Muon's are scaled to


def optimizer(config: TrainConfig, weights: Any) -> optax.GradientTransformation:
    """For `weights` as `ravel_pytree` lays them out. Only their shapes are read."""
    adam = optax.scale_by_adam(b2=0.99, eps=1e-6)
    direction = _scale_by_muon(weights, adam) if config.optimizer == "muon" else adam
    step = optax.chain(direction, optax.scale_by_learning_rate(config.learning_rate))
    return optax.chain(optax.clip_by_global_norm(config.max_grad_norm), step)


class _MuonState(NamedTuple):
    momentum: jax.Array
    others: Any


def _matrices(weights: Any) -> list[np.ndarray]:
    """The places of each matrix in the vector, with its short side first."""
    found, first = [], 0
    for leaf in jax.tree.leaves(weights):
        if leaf.ndim == 2:
            places = np.arange(first, first + leaf.size, dtype=np.int32).reshape(leaf.shape)
            found.append(places if leaf.shape[0] <= leaf.shape[1] else places.T)
        first += leaf.size
    return found


def _orthogonalized(stack: jax.Array) -> jax.Array:
    a, b, c = _NEWTON_SCHULZ
    stack /= jnp.sqrt((stack**2).sum((1, 2), keepdims=True)) + 1e-8
    for _ in range(_ITERATIONS):
        gram = stack @ stack.mT
        stack = a * stack + (b * gram + c * (gram @ gram)) @ stack
    return stack


def _scale_by_muon(weights: Any, otherwise: optax.GradientTransformation) -> optax.GradientTransformation:
    """Muon for the matrices, and `otherwise` for the rest.

    It takes the steps of `optax.contrib.muon`, which has a loop for each matrix. Here they are padded with zeros,
    which changes no result, and go through one unrolled loop as a stack.
    """
    matrices, size = _matrices(weights), sum(leaf.size for leaf in jax.tree.leaves(weights))
    if not matrices:
        return otherwise
    stacked = np.full((len(matrices), *np.max([places.shape for places in matrices], 0)), -1, np.int32)
    scale, unstacked = np.zeros(size, np.float32), np.zeros(size, np.int32)
    for layer, places in zip(stacked, matrices, strict=True):
        layer[: places.shape[0], : places.shape[1]] = places
        scale[places] = _ADAM_RMS * places.shape[1] ** 0.5
    unstacked[stacked[stacked >= 0]] = np.flatnonzero(stacked >= 0)
    mixed = not scale.all()

    def init(vector: Any) -> _MuonState:
        return _MuonState(jnp.zeros_like(vector), otherwise.init(vector) if mixed else ())

    def update(gradient: Any, state: Any, _: Any = None) -> tuple[jax.Array, _MuonState]:
        momentum = _MOMENTUM * state.momentum + gradient
        ahead = (_MOMENTUM * momentum + gradient).at[stacked.clip(0)].get(mode="promise_in_bounds")
        step = _orthogonalized(jnp.where(stacked >= 0, ahead, 0)).ravel().at[unstacked].get(mode="promise_in_bounds")
        rest, others = otherwise.update(gradient, state.others) if mixed else (0, ())
        return jnp.where(scale > 0, scale * step, rest), _MuonState(momentum, others)

    return optax.GradientTransformation(init, update)
