"""What the policies take and return."""

from collections.abc import Sequence
from typing import Any

import jax
from flax import struct
from jax.typing import ArrayLike

Values = ArrayLike | Sequence[Any]


@struct.dataclass
class Solution:
    """What a policy decided. Masked jobs have zeros throughout."""

    allocation: jax.Array
    """[jobs, types]: the share of time that each job runs alone on each type."""
    effective_throughputs: jax.Array
    """[jobs]: each job's mean throughput under these shares, pairs included."""
    objective: jax.Array
    """The value that the policy maximises, as reached; 0 if no job can run, unless it ignores throughputs."""
    converged: jax.Array
    """Whether the input was legal and the solver met its tolerance."""
    pair_allocation: jax.Array | None = None
    """[jobs, jobs, types], symmetric: the share of time that two jobs run together. Only where jobs are packed."""
    discount_factors: jax.Array | None = None
    """[jobs]: what each job's shares were multiplied by. Only from `strategy_proof`."""


@struct.dataclass
class Entities:
    """Teams that water-filling serves in proportion to their weights."""

    of_job: Values
    """[jobs], integers: the entity that each job belongs to."""
    weights: Values
    """[entities], positive."""
    fifo: Values | None = None
    """[entities], booleans: serve the entity's jobs in the order of their rows, and not by their weights."""
