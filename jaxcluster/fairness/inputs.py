"""Checks on what a caller passes. Shapes are always checked; a bad value raises unless it is traced."""

from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.errors import UsageError
from jaxcluster.fairness.problem import Problem
from jaxcluster.fairness.types import Entities, Values

Array = Any  # NumPy where the value is known, so that checking it compiles nothing; otherwise a tracer


def _traced(*values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def _library(*values: Any) -> Any:
    return jnp if _traced(*values) else np


def _array(name: str, value: Values) -> Array:
    try:
        array = _library(value).asarray(value)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} must be a rectangular array of numbers") from error
    if not any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool_)):
        raise UsageError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def _shaped(name: str, value: Values, **sizes: int | None) -> Array:
    """`value` as an array with these axes. A size of None is free."""
    array = _array(name, value)
    if array.shape == (0,) and 0 in sizes.values():  # a plain [] stands for no jobs
        return array.reshape([size or 0 for size in sizes.values()])
    try:
        chex.assert_shape(array, tuple(sizes.values()))
    except AssertionError:
        wanted = ", ".join(axis if size is None else f"{axis}={size}" for axis, size in sizes.items())
        raise UsageError(f"{name} must have the shape [{wanted}], not {list(array.shape)}") from None
    return array


class Inputs:
    """The arguments that all policies take, and checks for those that some add."""

    def __init__(
        self,
        throughputs: Array,
        capacity: Array,
        scale_factors: Values | None,
        weights: Values | None,
        mask: Values | None,
    ) -> None:
        self._legal: Array = np.True_
        capacity, throughputs = _shaped("capacity", capacity, types=None), _array("throughputs", throughputs)
        self.types = capacity.size
        if not self.types:
            raise UsageError("capacity must list at least one type of GPU")
        empty = throughputs.shape == (0,)
        throughputs = _shaped("throughputs", throughputs, jobs=0 if empty else None, types=self.types)
        self.jobs = len(throughputs)
        given = throughputs.dtype if jnp.issubdtype(throughputs.dtype, jnp.floating) else np.float64
        self.dtype = jax.dtypes.canonicalize_dtype(jnp.promote_types(given, np.float32))

        ones = np.ones(self.jobs)
        self._mask = self._flags("mask", ones if mask is None else mask, jobs=self.jobs)
        self._throughputs = self._amounts("throughputs", throughputs, self._mask[:, None])
        self._capacity = self._amounts("capacity", capacity, np.True_)
        self._require_some_left("throughputs", throughputs, self._throughputs, self._mask)
        self._require_some_left("capacity", capacity[None], self._capacity[None], np.True_)
        self._gangs, self._weights = (
            self._positive(name, _shaped(name, ones if value is None else value, jobs=self.jobs), self._mask)
            for name, value in (("scale_factors", scale_factors), ("weights", weights))
        )

    def problem(self) -> Problem:
        """Call this last, when every argument has had its check."""
        mask = self._mask & self._legal
        throughputs = _library(mask, self._throughputs).where(mask, self._throughputs.T, self.dtype.type(0))
        return Problem(throughputs, self._capacity, self._gangs, self._weights, mask, self._legal)

    def pair_throughputs(self, value: Values) -> Array:
        array = _shaped("pair_throughputs", value, jobs=self.jobs, partners=self.jobs, types=self.types)
        pairs = self._mask & self._mask[:, None] & ~np.eye(self.jobs, dtype=bool)
        return self._amounts("pair_throughputs", array, pairs[..., None])

    def job_types(self, job_types: Values, beside: Array) -> tuple[Array, Array]:
        name = "type_pair_throughputs"
        beside = _array(name, beside)
        count = len(beside) if beside.ndim else None
        beside = _shaped(name, beside, job_types=count, partner_types=count, types=self.types)
        return self._indices("job_types", job_types, name, len(beside)), self._amounts(name, beside, np.True_)

    def entities(self, entities: Entities | None) -> Entities | None:
        if entities is None:
            return None
        if not isinstance(entities, Entities):
            raise UsageError(f"entities must be a jaxcluster.fairness.Entities, not {type(entities).__name__}")
        weights = _shaped("entities.weights", entities.weights, entities=None)
        fifo = np.zeros(weights.size) if entities.fifo is None else entities.fifo
        return Entities(
            self._indices("entities.of_job", entities.of_job, "entities.weights", weights.size),
            self._positive("entities.weights", weights, np.True_),
            self._flags("entities.fifo", fifo, entities=weights.size),
        )

    def _checked(
        self, name: str, array: Array, used: Array, rule: str, holds: Callable[[Array], Array], fill: int
    ) -> Array:
        """`array`, with `fill` wherever it is unused or, if traced, breaks the rule."""
        good = holds(array)
        bad = used & ~good
        if _traced(bad):
            self._legal = self._legal & ~bad.any()
        elif bad.any():
            place = tuple(np.argwhere(bad)[0].tolist())
            raise UsageError(f"{name} must be {rule}, but {name}{list(place)} is {array[place]}")
        return _library(bad).where(used & good, array, array.dtype.type(fill))

    def _real(self, array: Array) -> Array:
        with np.errstate(over="ignore"):  # what overflows is refused as infinite
            return array.astype(self.dtype)

    def _amounts(self, name: str, array: Array, used: Array) -> Array:
        rule = f"at least 0 and finite in {self.dtype}"
        return self._checked(name, self._real(array), used, rule, lambda x: (x >= 0) & (x < np.inf), 0)

    def _require_some_left(self, name: str, given: Array, kept: Array, used: Array) -> None:
        """Refuses a row that was not all zeros before it was cast, and is now."""
        if not _traced(given, kept) and (used & (given > 0).any(1) & ~kept.any(1)).any():
            raise UsageError(f"{name} holds values that are too small for {self.dtype}; use another unit, or float64")

    def _positive(self, name: str, array: Array, used: Array) -> Array:
        rule, least = f"positive and finite in {self.dtype}", np.finfo(self.dtype).tiny
        return self._checked(name, self._real(array), used, rule, lambda x: (x >= least) & (x < np.inf), 1)

    def _flags(self, name: str, value: Values, **sizes: int) -> Array:
        array = _shaped(name, value, **sizes)
        if array.dtype == bool:
            return array
        return self._checked(name, array, np.True_, "true or false", lambda x: (x == 0) | (x == 1), 0) != 0

    def _indices(self, name: str, value: Values, table: str, count: int) -> Array:
        array = _shaped(name, value, jobs=self.jobs)
        if self.jobs and not jnp.issubdtype(array.dtype, jnp.integer):
            raise UsageError(f"{name} must hold integers, not {array.dtype}")
        if self.jobs and not count:
            raise UsageError(f"{table} is empty")
        rule = f"an index into {table}, from 0 to {count - 1}"
        return self._checked(
            name,
            array.astype(np.int32) if _traced(array) else array,
            self._mask,
            rule,
            lambda x: (x >= 0) & (x < count),
            0,
        ).astype(np.int32)
