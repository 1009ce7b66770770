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

from jaxcluster.core.errors import UsageError
from jaxcluster.core.settings import refuse_unknown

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
    """Turns raw values, a metrics dictionary or a scheduler into float32[8]. A queue at its bound gives 1."""

    max_queue_high: float = 1_000
    max_queue_medium: float = 5_000
    max_queue_low: float = 10_000

    names: ClassVar[tuple[str, ...]] = tuple(_DEFAULTS)

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if _number(name, value) == sys.float_info.max:
                raise UsageError(f"{name} must be finite")

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value of each entry."""
        return np.zeros(len(self.names), np.float32), np.ones(len(self.names), np.float32)

    def encode(self, **values: ArrayLike) -> jax.Array:
        """Raw values by their `names`, which broadcast together, as float32[..., 8]. It can be jitted."""
        refuse_unknown("entry", values, self.names)
        return self._vector(jnp, [_array(name, values.get(name, default)) for name, default in _DEFAULTS.items()])

    def from_metrics(self, metrics: Mapping[str, Any]) -> np.ndarray:
        """A dictionary with `queue_lengths` and the last five `names`. Missing keys take their defaults."""
        lengths = _mapping("queue_lengths", _mapping("metrics", metrics).get("queue_lengths", {}))
        queues = [_number(f"queue_lengths[{name!r}]", lengths.get(name, 0)) for name in _QUEUES]
        gauges = [_number(name, metrics.get(name, default)) for name, default in _GAUGES.items()]
        return self._vector(np, queues + gauges).astype(np.float32)

    def from_scheduler(self, scheduler: Any, metrics: Mapping[str, Any] | None = None) -> np.ndarray:
        """The queues of any object with `get_all_queue_sizes()`, and the rest from `metrics`."""
        if not callable(getattr(scheduler, "get_all_queue_sizes", None)):
            raise UsageError(f"a {type(scheduler).__name__} has no method get_all_queue_sizes")
        rest = {} if metrics is None else _mapping("metrics", metrics)
        return self.from_metrics({**rest, "queue_lengths": scheduler.get_all_queue_sizes()})

    def default(self) -> np.ndarray:
        """The state of a cluster of which nothing is known."""
        return self.from_metrics({})

    def context(self, metrics: Mapping[str, Any]) -> dict[str, float]:
        """The two values that travel beside the vector, each as a share of its bound."""
        return {
            name: min(max(_number(name, _mapping("metrics", metrics).get(name, default)) / bound, 0.0), 1.0)
            for name, (default, bound) in _CONTEXT.items()
        }

    def _vector(self, xp: Any, values: list[Any]) -> Any:
        limited = zip(values[:3], map(float, dataclasses.astuple(self)), strict=True)
        queues = [length / limit if limit > 0 else xp.zeros_like(length) for length, limit in limited]
        utilization = xp.where(values[3] > 1, values[3] / 100, values[3])
        return xp.clip(xp.stack(xp.broadcast_arrays(*queues, utilization, *values[4:]), -1), 0, 1)
