"""The options of the policy `slurm`."""

import dataclasses

NAME = "slurm"


@dataclasses.dataclass(frozen=True)
class Slurm:
    backfill_depth: int = 32  # blocked jobs that get a reservation
    fair_share: bool = False
    half_life: float = 7 * 86400.0  # of a user's past usage
