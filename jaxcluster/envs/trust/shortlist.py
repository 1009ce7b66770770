"""An observation of `Trust-v0` cut down to the jobs that matter now, which are about a quarter of all."""

import jax

from jaxcluster.core.fusion import stored
from jaxcluster.dynamics.arrays import first_places, row
from jaxcluster.envs.trust.memory import Notes
from jaxcluster.envs.trust.types import QUEUED, REVIEW, RUNNING, Observation

_LEAST_ROWS = 12


def length(num_jobs: int) -> int:
    """Two fifths of the jobs, since more of them in as many steps means more at once."""
    return min(num_jobs, max(_LEAST_ROWS, -(-2 * num_jobs // 5)))


def of(seen: Observation, notes: Notes | None) -> tuple[jax.Array, Observation, Notes | None]:
    """The job in each row, and both arguments with those rows alone.

    Where too many are visible, those that can no longer finish, or that run and have been checked, are left out first.
    """
    jobs = seen.jobs
    hopeless = (jobs.status == QUEUED) & (jobs.work - jobs.progress > jobs.slack + 1)
    pressing = jobs.visible & ~hopeless & ~((jobs.status == RUNNING) & jobs.checked)
    index = stored(first_places(pressing, jobs.visible & ~pressing, length(len(jobs.status))))
    jobs = stored(row(jobs, index))
    running = jobs.status == RUNNING
    masks = seen.masks.replace(
        allocate=jobs.status == QUEUED, preempt=running, request_info=running, verify=running | (jobs.status == REVIEW)
    )
    if notes is not None:
        notes = notes.replace(**stored(row({"progress": notes.progress, "turn": notes.turn}, index)))
    return index, seen.replace(jobs=jobs, masks=masks), notes
