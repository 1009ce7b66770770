"""What the policies take and return."""

from collections.abc import Sequence
from typing import Any

from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float

Values = ArrayLike | Sequence[Any]


@struct.dataclass
class Solution:
    """What a policy decided. Masked jobs have zeros throughout."""

    allocation: Float[Array, "jobs types"]
    """The share of time that each job runs alone on each type."""
    effective_throughputs: Float[Array, " jobs"]
    """Each job's mean throughput under these shares, pairs included."""
    objective: Float[Array, ""]
    """The value that the policy maximises, as reached; 0 if no job can run, unless it ignores throughputs."""
    converged: Bool[Array, ""]
    """Whether the input was legal and the solver met its tolerance."""
    pair_allocation: Float[Array, "jobs jobs types"] | None = None
    """The share of time that two jobs run together, which is symmetric. It is None unless jobs are packed."""
    discount_factors: Float[Array, " jobs"] | None = None
    """What each job's shares were multiplied by. It is None except from `strategy_proof`."""


@struct.dataclass
class Entities:
    """Teams that water-filling serves in proportion to their weights."""

    of_job: Values
    """[jobs], integers: the entity that each job belongs to."""
    weights: Values
    """[entities], positive."""
    fifo: Values | None = None
    """[entities], booleans: serve the entity's jobs in the order of their rows, and not by their weights."""
