"""What both Gymnasium adapters do on the host: spaces, seeds, and arrays in and out."""

import multiprocessing
import numbers
import os
from collections.abc import Mapping
from typing import Any

import gymnasium
import jax
import numpy as np

from jaxcluster.core import accelerators, spaces
from jaxcluster.core.errors import UsageError
from jaxcluster.core.settings import refuse_unknown
from jaxcluster.core.trees import named_leaves
from jaxcluster.wrappers.bridge import Bridge
from jaxcluster.wrappers.flat_observation import boxes


def share_the_accelerator() -> None:
    """Left alone, each of a trainer's worker processes would reserve 75% of a GPU, and the second fail on a TPU.

    Gymnasium's own workers do nothing but step, so they keep to the CPU. Another child process may be a learner too.
    """
    if multiprocessing.parent_process() is not None:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        if multiprocessing.current_process().name.startswith("Worker<"):
            accelerators.stay_on_the_cpu()


def by_name(tree: Any) -> Any:
    """One array as it is, and a tree as one dictionary. Its keys have no dots, which PyTorch's modules refuse."""
    named = {name.replace(".", "/"): leaf for name, leaf in named_leaves(tree).items()}
    return named.get("", named)


def _space(box: spaces.Box) -> gymnasium.Space:
    if isinstance(box, spaces.Discrete):
        return gymnasium.spaces.Discrete(box.n)
    if isinstance(box, spaces.MultiDiscrete):
        return gymnasium.spaces.MultiDiscrete(box.nvec, start=box.low)
    return gymnasium.spaces.Box(box.low.copy(), box.high.copy(), box.shape, box.dtype.type)


def as_gymnasium(space: spaces.Space) -> gymnasium.Space:
    converted = by_name(jax.tree.map(_space, boxes(space)))
    return gymnasium.spaces.Dict(converted) if isinstance(converted, dict) else converted


def key_words(seed: Any, generator: np.random.Generator) -> np.ndarray:
    """uint32[2], from the seed if there is one."""
    if seed is None:
        return generator.integers(2**32, size=2, dtype=np.uint32)
    return np.random.SeedSequence(checked_seed(seed)).generate_state(2)


def checked_seed(seed: Any) -> int:
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise UsageError(f"a seed must be a whole number from 0 up, not {seed!r}")
    return int(seed)


def key_of(words: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def reset_params(bridge: Bridge, options: Mapping[str, Any] | None, current: Any) -> Any:
    refuse_unknown("option of reset", options or {}, ["params"])
    return jax.device_put(bridge.params(options["params"], current)) if options else current


class ActionReader:
    """Checks an action's form, and gives it the types that compiled code expects. Its values are not judged."""

    def __init__(self, space: spaces.Space, batch: tuple[int, ...] = ()) -> None:
        self._boxes, self._batch = by_name(boxes(space)), batch
        self._structure = jax.tree.structure(boxes(space))

    def __call__(self, action: Any) -> Any:
        if not isinstance(self._boxes, dict):
            return self._array("an action", self._boxes, action)
        if not isinstance(action, Mapping) or action.keys() != self._boxes.keys():
            raise UsageError(f"an action is a dictionary with the keys {', '.join(self._boxes)}")
        arrays = [self._array(name, box, action[name]) for name, box in self._boxes.items()]
        return jax.tree.unflatten(self._structure, arrays)

    def _array(self, name: str, box: spaces.Box, value: Any) -> np.ndarray:
        array, shape, real = np.asarray(value), self._batch + box.shape, box.dtype.kind == "f"
        if array.shape != shape or array.dtype.kind not in ("biuf" if real else "biu"):
            wanted = f"{'real numbers' if real else 'integers'} of shape {shape}"
            raise UsageError(f"{name} must be {wanted}, not {array.dtype} of shape {array.shape}")
        if real and np.isnan(array).any():
            raise UsageError(f"{name} holds NaN")
        if box.dtype.kind == "i" and array.dtype.itemsize > 4:  # so that a huge number stays out of range
            array = np.minimum(np.maximum(array.astype(np.int64, copy=False), -(2**30)), 2**30)
        return array.astype(box.dtype, copy=False)
