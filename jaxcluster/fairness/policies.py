"""The public functions: each checks its arguments and calls a compiled solver."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxcluster.core.machine import require_memory
from jaxcluster.fairness import closed_forms, maximin, nash, stages
from jaxcluster.fairness.inputs import Inputs
from jaxcluster.fairness.job_types import JobTypes
from jaxcluster.fairness.pairs import Pairs
from jaxcluster.fairness.problem import Problem
from jaxcluster.fairness.singles import Singles
from jaxcluster.fairness.types import Entities, Solution, Values

_SQUARE_ARRAYS = 64  # about how many of [jobs, jobs, types] the solvers that need any hold at once


def _max_min(problem: Problem) -> Solution:
    return maximin.solve(Singles.of(problem), maximin.TOLERANCE)


def _max_min_packing(problem: Problem, beside: jax.Array) -> Solution:
    return maximin.solve(Pairs.of(problem, beside), maximin.PACKING_TOLERANCE)


def _max_min_job_type(problem: Problem, job_types: jax.Array, beside: jax.Array) -> Solution:
    return maximin.solve(JobTypes.of(problem, job_types, beside), maximin.PACKING_TOLERANCE)


def _water_filling(problem: Problem, entities: Entities | None) -> Solution:
    return stages.solve(Singles.of(problem), entities)


def _water_filling_packing(problem: Problem, beside: jax.Array, entities: Entities | None) -> Solution:
    return stages.solve(Pairs.of(problem, beside), entities)


@functools.cache
def _compiled(solver: Callable[..., Solution]) -> Callable[..., Solution]:
    @functools.wraps(solver)
    def solve(problem: Problem, *more: Any) -> Solution:
        return problem.judged(solver(problem, *more))

    return jax.jit(solve)


def _run(solver: Callable[..., Solution], inputs: Inputs, *more: Any, square: str | None = None) -> Solution:
    """`square` names the optional field, if any, that the solver fills. Such solvers need memory in jobs squared."""
    problem, jobs, types = inputs.problem(), inputs.jobs, inputs.types
    if square:
        needed = _SQUARE_ARRAYS * jobs**2 * types * inputs.dtype.itemsize
        require_memory(needed, f"this policy, for {jobs:,} jobs,", "pass fewer jobs, or use max_min or water_filling")
    if jobs:
        return _compiled(solver)(problem, *more)
    zeros = functools.partial(jnp.zeros, dtype=inputs.dtype)
    optional = {"pair_allocation": zeros((0, 0, types)), "discount_factors": zeros(0)}
    nothing = Solution(zeros((0, types)), zeros(0), zeros(()), jnp.asarray(problem.legal))
    return dataclasses.replace(nothing, **{square: optional[square]}) if square else nothing


def isolated(
    throughputs: Values,
    capacity: Values,
    scale_factors: Values | None = None,
    weights: Values | None = None,
    mask: Values | None = None,
) -> Solution:
    """Gives each job an equal part of the GPUs of every type, whatever its weight.

    Args:
        throughputs: [jobs, types], the speed of each job's whole gang. Their dtype is the one that is computed in.
        capacity: [types], the number of GPUs of each type.
        scale_factors: [jobs], the GPUs that each job takes at once. 1 by default.
        weights: [jobs], positive. 1 by default.
        mask: [jobs], false for padding, whose values are ignored.

    Returns:
        The shares, with the lowest level as `objective`.

    Raises:
        UsageError: An argument has the wrong shape, or a bad value that is not traced.
    """
    return _run(closed_forms.isolated, Inputs(throughputs, capacity, scale_factors, weights, mask))


def proportional(
    throughputs: Values,
    capacity: Values,
    scale_factors: Values | None = None,
    weights: Values | None = None,
    mask: Values | None = None,
) -> Solution:
    """Runs every job all the time, on the cluster's mix of types. A yardstick: it may need more GPUs than exist.

    Args:
        throughputs: [jobs, types], the speed of each job's whole gang. Their dtype is the one that is computed in.
        capacity: [types], the number of GPUs of each type.
        scale_factors: [jobs], the GPUs that each job takes at once. 1 by default.
        weights: [jobs], positive. 1 by default.
        mask: [jobs], false for padding, whose values are ignored.

    Returns:
        The shares, with the lowest level as `objective`.

    Raises:
        UsageError: An argument has the wrong shape, or a bad value that is not traced.
    """
    return _run(closed_forms.proportional, Inputs(throughputs, capacity, scale_factors, weights, mask))


def max_min(
    throughputs: Values,
    capacity: Values,
    scale_factors: Values | None = None,
    weights: Values | None = None,
    mask: Values | None = None,
) -> Solution:
    """Maximises the lowest level: a job's throughput over its proportional one, times its gang size, over its weight.

    Args:
        throughputs: [jobs, types], the speed of each job's whole gang. Their dtype is the one that is computed in.
        capacity: [types], the number of GPUs of each type.
        scale_factors: [jobs], the GPUs that each job takes at once. 1 by default.
        weights: [jobs], positive. 1 by default.
        mask: [jobs], false for padding, whose values are ignored.

    Returns:
        The shares, with the lowest level as `objective`.

    Raises:
        UsageError: An argument has the wrong shape, or a bad value that is not traced.
    """
    return _run(_max_min, Inputs(throughputs, capacity, scale_factors, weights, mask))


def max_min_agnostic(
    throughputs: Values,
    capacity: Values,
    scale_factors: Values | None = None,
    weights: Values | None = None,
    mask: Values | None = None,
) -> Solution:
    """`max_min` as if all GPUs were equally fast.

    Args:
        throughputs: [jobs, types], the speed of each job's whole gang. Their dtype is the one that is computed in.
        capacity: [types], the number of GPUs of each type.
        scale_factors: [jobs], the GPUs that each job takes at once. 1 by default.
        weights: [jobs], positive. 1 by default.
        mask: [jobs], false for padding, whose values are ignored.

    Returns:
        The shares. Only their `effective_throughputs` depend on the throughputs.

    Raises:
        UsageError: An argument has the wrong shape, or a bad value that is not traced.
    """
    return _run(closed_forms.max_min_agnostic, Inputs(throughputs, capacity, scale_factors, weights, mask))


def max_min_packing(
    throughputs: Values,
    capacity: Values,
    scale_factors: Values | None = None,
    weights: Values | None = None,
    mask: Values | None = None,
    *,
    pair_throughputs: Values,
) -> Solution:
    """`max_min`, where two jobs of one gang size may share GPUs.

    Args:
        throughputs: [jobs, types], the speed of each job's whole gang. Their dtype is the one that is computed in.
        capacity: [types], the number of GPUs of each type.
        scale_factors: [jobs], the GPUs that each job takes at once. 1 by default.
        weights: [jobs], positive. 1 by default.
        mask: [jobs], false for padding, whose values are ignored.
        pair_throughputs: [jobs, jobs, types]. At [i, j, k] is the throughput of job i beside job j on type k; it is 0
            both ways if the two cannot share GPUs.

    Returns:
        The shares of jobs alone and of pairs, with the lowest level as `objective`.

    Raises:
        UsageError: An argument has the wrong shape, or a bad value that is not traced.
    """
    inputs = Inputs(throughputs, capacity, scale_factors, weights, mask)
    return _run(_max_min_packing, inputs, inputs.pair_throughputs(pair_throughputs), square="pair_allocation")


def max_min_job_type(
    throughputs: Values,
    capacity: Values,
    scale_factors: Values | None = None,
    weights: Values | None = None,
    mask: Values | None = None,
    *,
    job_types: Values,
    type_pair_throughputs: Values,
) -> Solution:
    """`max_min_packing`, where all jobs of a type spend the same time beside others of that type.

    Args:
        throughputs: [jobs, types], the speed of each job's whole gang. Their dtype is the one that is computed in.
        capacity: [types], the number of GPUs of each type.
        scale_factors: [jobs], the GPUs that each job takes at once. 1 by default.
        weights: [jobs], positive. 1 by default.
        mask: [jobs], false for padding, whose values are ignored.
        job_types: [jobs], integers that index `type_pair_throughputs`.
        type_pair_throughputs: [job types, job types, types]. At [a, b, k] is the throughput of a job of type a beside
            one of type b, on GPU type k.

    Returns:
        The shares of jobs alone and of pairs, with the lowest level as `objective`.

    Raises:
        UsageError: An argument has the wrong shape, or a bad value that is not traced.
    """
    inputs = Inputs(throughputs, capacity, scale_factors, weights, mask)
    return _run(
        _max_min_job_type, inputs, *inputs.job_types(job_types, type_pair_throughputs), square="pair_allocation"
    )


def water_filling(
    throughputs: Values,
    capacity: Values,
    scale_factors: Values | None = None,
    weights: Values | None = None,
    mask: Values | None = None,
    *,
    entities: Entities | None = None,
) -> Solution:
    """`max_min`, repeated for the jobs that can still rise until none can. It needs float64 to be exact.

    Args:
        throughputs: [jobs, types], the speed of each job's whole gang. Their dtype is the one that is computed in.
        capacity: [types], the number of GPUs of each type.
        scale_factors: [jobs], the GPUs that each job takes at once. 1 by default.
        weights: [jobs], positive. 1 by default.
        mask: [jobs], false for padding, whose values are ignored.
        entities: Teams of jobs, which rise in proportion to their weights. By default each job stands alone.

    Returns:
        The shares, with the first stage's rise as `objective`.

    Raises:
        UsageError: An argument has the wrong shape, or a bad value that is not traced.
    """
    inputs = Inputs(throughputs, capacity, scale_factors, weights, mask)
    return _run(_water_filling, inputs, inputs.entities(entities))


def water_filling_agnostic(
    throughputs: Values,
    capacity: Values,
    scale_factors: Values | None = None,
    weights: Values | None = None,
    mask: Values | None = None,
    *,
    entities: Entities | None = None,
) -> Solution:
    """`water_filling` as if all GPUs were equally fast. It needs no solver, and no float64.

    Args:
        throughputs: [jobs, types], the speed of each job's whole gang. Their dtype is the one that is computed in.
        capacity: [types], the number of GPUs of each type.
        scale_factors: [jobs], the GPUs that each job takes at once. 1 by default.
        weights: [jobs], positive. 1 by default.
        mask: [jobs], false for padding, whose values are ignored.
        entities: Teams of jobs, which rise in proportion to their weights. By default each job stands alone.

    Returns:
        The shares, with the first stage's rise as `objective`.

    Raises:
        UsageError: An argument has the wrong shape, or a bad value that is not traced.
    """
    inputs = Inputs(throughputs, capacity, scale_factors, weights, mask)
    return _run(closed_forms.water_filling_agnostic, inputs, inputs.entities(entities))


def water_filling_packing(
    throughputs: Values,
    capacity: Values,
    scale_factors: Values | None = None,
    weights: Values | None = None,
    mask: Values | None = None,
    *,
    pair_throughputs: Values,
    entities: Entities | None = None,
) -> Solution:
    """`water_filling` with the pairs of `max_min_packing`. It needs float64 to be exact.

    Args:
        throughputs: [jobs, types], the speed of each job's whole gang. Their dtype is the one that is computed in.
        capacity: [types], the number of GPUs of each type.
        scale_factors: [jobs], the GPUs that each job takes at once. 1 by default.
        weights: [jobs], positive. 1 by default.
        mask: [jobs], false for padding, whose values are ignored.
        pair_throughputs: [jobs, jobs, types]. At [i, j, k] is the throughput of job i beside job j on type k; it is 0
            both ways if the two cannot share GPUs.
        entities: Teams of jobs, which rise in proportion to their weights. By default each job stands alone.

    Returns:
        The shares of jobs alone and of pairs, with the first stage's rise as `objective`.

    Raises:
        UsageError: An argument has the wrong shape, or a bad value that is not traced.
    """
    inputs = Inputs(throughputs, capacity, scale_factors, weights, mask)
    more = inputs.pair_throughputs(pair_throughputs), inputs.entities(entities)
    return _run(_water_filling_packing, inputs, *more, square="pair_allocation")


def strategy_proof(
    throughputs: Values,
    capacity: Values,
    scale_factors: Values | None = None,
    weights: Values | None = None,
    mask: Values | None = None,
) -> Solution:
    """Maximises the geometric mean of the levels, then discounts each job so that it gains nothing by lying.

    Args:
        throughputs: [jobs, types], the speed of each job's whole gang. Their dtype is the one that is computed in.
        capacity: [types], the number of GPUs of each type.
        scale_factors: [jobs], the GPUs that each job takes at once. 1 by default.
        weights: [jobs], positive. 1 by default.
        mask: [jobs], false for padding, whose values are ignored.

    Returns:
        The discounted shares and the `discount_factors`. `objective` is that mean, before the discounts.

    Raises:
        UsageError: An argument has the wrong shape, or a bad value that is not traced.
    """
    return _run(nash.solve, Inputs(throughputs, capacity, scale_factors, weights, mask), square="discount_factors")
