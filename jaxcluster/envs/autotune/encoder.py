"""A cluster's state as eight numbers between 0 and 1."""

import dataclasses
import numbers
import sys
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float32

from jaxcluster.core.errors import UsageError
from jaxcluster.core.settings import refuse_unknown
from jaxcluster.envs.autotune.types import Entry

_QUEUES = ("high", "medium", "low")
_GAUGES = {"gpu_utilization": 0.5, "avg_sla_urgency": 0, "cost_pressure": 0, "drift_score": 0, "failure_rate": 0}
_DEFAULTS = {f"queue_{name}": 0 for name in _QUEUES} | _GAUGES
_CONTEXT = {"tenant_count": (1, 1_000), "avg_job_latency_ms": (1_000, 60_000)}  # default and bound


def _number(name: str, value: Any) -> float:
    scalar = value.item() if isinstance(value, np.ndarray | jax.Array) and value.ndim == 0 else value
    if isinstance(scalar, bool) or not isinstance(scalar, numbers.Real) or scalar != scalar:
        raise UsageError(f"{name} must be a number, not {value!r}")
    return float(min(max(scalar, -sys.float_info.max), sys.float_info.max))  # type: ignore[arg-type]


def _mapping(name: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise UsageError(f"{name} must be a dictionary, not {value!r}")
    return value


def _array(name: str, value: Any) -> jax.Array:
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
        known = np.asarray(value)
        if known.dtype.kind not in "iuf" or np.isnan(known).any():
            raise UsageError(f"{name} must be a number or an array of numbers, not {value!r}")
    return jnp.asarray(value, jnp.float32)


@dataclasses.dataclass(frozen=True)
class StateEncoder:
    """Turns raw values, a metrics dictionary or a scheduler into the eight numbers of `Entry`, each within [0, 1].

    Attributes:
        max_queue_high: The length at which the high-priority queue gives 1. With a bound of 0 or less it gives 0.
        max_queue_medium: The same for the medium-priority queue.
        max_queue_low: The same for the low-priority queue.
        names: The entries' names, in order.
    """

    max_queue_high: float = 1_000
    max_queue_medium: float = 5_000
    max_queue_low: float = 10_000

    names: ClassVar[tuple[str, ...]] = tuple(_DEFAULTS)

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if _number(name, value) == sys.float_info.max:
                raise UsageError(f"{name} must be finite")

    @property
    def bounds(self) -> tuple[Float32[np.ndarray, "8"], Float32[np.ndarray, "8"]]:
        """The least and the greatest value of each entry."""
        return np.zeros(len(self.names), np.float32), np.ones(len(self.names), np.float32)

    def encode(self, **values: ArrayLike) -> Float32[Array, "*batch 8"]:
        """Encodes raw values. It can be jitted.

        Args:
            **values: Numbers or arrays, by their `names`, which broadcast together. Missing ones take their defaults.

        Returns:
            The eight numbers, along a new last axis.
        """
        refuse_unknown("entry", values, self.names)
        return self._vector(jnp, [_array(name, values.get(name, default)) for name, default in _DEFAULTS.items()])

    def from_metrics(self, metrics: Mapping[str, Any]) -> Float32[np.ndarray, "8"]:
        """Encodes a metrics dictionary. Missing keys take their defaults, and other keys are ignored.

        Args:
            metrics: `queue_lengths`, which maps "high", "medium" and "low" to numbers, and the last five `names`.

        Returns:
            The eight numbers.

        Raises:
            UsageError: A value is NaN, or is not a number.
        """
        lengths = _mapping("queue_lengths", _mapping("metrics", metrics).get("queue_lengths", {}))
        queues = [_number(f"queue_lengths[{name!r}]", lengths.get(name, 0)) for name in _QUEUES]
        gauges = [_number(name, metrics.get(name, default)) for name, default in _GAUGES.items()]
        return self._vector(np, queues + gauges).astype(np.float32)

    def from_scheduler(self, scheduler: Any, metrics: Mapping[str, Any] | None = None) -> Float32[np.ndarray, "8"]:
        """Encodes a scheduler's queues.

        Args:
            scheduler: Any object whose `get_all_queue_sizes()` gives the `queue_lengths` of `from_metrics`.
            metrics: The other values, as for `from_metrics`.

        Returns:
            The eight numbers.
        """
        if not callable(getattr(scheduler, "get_all_queue_sizes", None)):
            raise UsageError(f"a {type(scheduler).__name__} has no method get_all_queue_sizes")
        rest = {} if metrics is None else _mapping("metrics", metrics)
        return self.from_metrics({**rest, "queue_lengths": scheduler.get_all_queue_sizes()})

    def default(self) -> Float32[np.ndarray, "8"]:
        """The state of a cluster of which nothing is known."""
        return self.from_metrics({})

    def context(self, metrics: Mapping[str, Any]) -> dict[str, float]:
        """The two values that travel beside the vector.

        Args:
            metrics: It may have `tenant_count` (1 if missing) and `avg_job_latency_ms` (1,000 if missing).

        Returns:
            Those two by name, as shares of 1,000 and of 60,000.
        """
        return {
            name: min(max(_number(name, _mapping("metrics", metrics).get(name, default)) / bound, 0.0), 1.0)
            for name, (default, bound) in _CONTEXT.items()
        }

    def _vector(self, xp: Any, values: list[Any]) -> Any:
        limited = zip(values[: len(_QUEUES)], map(float, dataclasses.astuple(self)), strict=True)
        queues = [length / limit if limit > 0 else xp.zeros_like(length) for length, limit in limited]
        busy, *gauges = values[Entry.GPU_UTILIZATION :]
        utilization = xp.where(busy > 1, busy / 100, busy)
        return xp.clip(xp.stack(xp.broadcast_arrays(*queues, utilization, *gauges), -1), 0, 1)
