"""The options of the policy `slurm`."""

import dataclasses

NAME = "slurm"


@dataclasses.dataclass(frozen=True)
class Slurm:
    backfill_depth: int = 500  # blocked jobs that get a reservation; the default of bf_max_job_test in Slurm
    fair_share: bool = False
    half_life: float = 7 * 86400.0  # of a user's past usage
