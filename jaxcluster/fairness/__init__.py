"""Gavel's fairness policies as pure functions, for `jit`, `vmap` and `scan`. docs/fairness.md is the manual."""

from jaxcluster.fairness.policies import (
    isolated,
    max_min,
    max_min_agnostic,
    max_min_job_type,
    max_min_packing,
    proportional,
    strategy_proof,
    water_filling,
    water_filling_agnostic,
    water_filling_packing,
)
from jaxcluster.fairness.types import Entities, Solution

__all__ = [
    "Entities",
    "Solution",
    "isolated",
    "max_min",
    "max_min_agnostic",
    "max_min_job_type",
    "max_min_packing",
    "proportional",
    "strategy_proof",
    "water_filling",
    "water_filling_agnostic",
    "water_filling_packing",
]
