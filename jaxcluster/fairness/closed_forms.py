"""Policies that need no solver, because every job runs on the cluster's own mix of types."""

import jax
import jax.numpy as jnp

from jaxcluster.fairness.problem import Problem, least_level, ratio
from jaxcluster.fairness.rise import Rise
from jaxcluster.fairness.types import Entities, Solution


def _on_the_mix(problem: Problem, time: jax.Array, objective: jax.Array) -> Solution:
    return problem.solution(problem.mix[:, None] * jnp.where(problem.mask, time, 0), objective)


def isolated(problem: Problem) -> Solution:
    time = problem.agnostic().equal_time
    return _on_the_mix(problem, time, least_level(time, problem.rates))


def proportional(problem: Problem) -> Solution:
    time = jnp.ones_like(problem.gangs)
    return _on_the_mix(problem, time, least_level(time, problem.rates))


def common_level(problem: Problem) -> jax.Array:
    """The highest level that the jobs reach together on the mix."""
    rates = problem.rates
    return jnp.minimum(ratio(1, rates.max()), ratio(problem.capacity.sum(), (rates * problem.gangs).sum()))


def max_min_agnostic(problem: Problem) -> Solution:
    blind = problem.agnostic()
    level = common_level(blind)
    return _on_the_mix(problem, jnp.minimum(level * blind.rates, 1), level)


def water_filling_agnostic(problem: Problem, entities: Entities | None) -> Solution:
    blind = problem.agnostic()
    rise = Rise.of(blind, entities, blind.runs.astype(blind.gangs.dtype))
    height = rise.highest(blind.gangs, blind.capacity.sum())
    return _on_the_mix(problem, rise.at(height), jnp.minimum(height, rise.first_knee))
