"""An observation of `Trust-v0` cut down to the jobs that matter now, which are about a quarter of all."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics.arrays import batch_last, first_places, take
from jaxcluster.envs.trust.constants import QUEUED, RUNNING
from jaxcluster.envs.trust.memory import Notes
from jaxcluster.envs.trust.types import Observation
from jaxcluster.envs.trust.views import JobView

_LEAST_ROWS = 12
_BY_JOB = ("allocate", "preempt", "request_info", "verify")  # of the masks


def length(num_jobs: int) -> int:
    """Two fifths of the jobs, since more of them in as many steps means more at once."""
    return min(num_jobs, max(_LEAST_ROWS, -(-2 * num_jobs // 5)))


def jobs_to_show(jobs: JobView) -> jax.Array:
    """The job in each row.

    Where too many are visible, those that can no longer finish, or that run and have been checked, are left out first.
    """
    hopeless = (jobs.status == QUEUED) & (jobs.work - jobs.progress > jobs.slack + 1)
    pressing = jobs.visible & ~hopeless & ~((jobs.status == RUNNING) & jobs.checked)
    return first_places(pressing, jobs.visible & ~pressing, length(len(jobs.status)))


def of(seen: Observation, notes: Notes | None) -> tuple[jax.Array, Observation, Notes | None]:
    """The job in each row, and both arguments with those rows alone. A batch goes from their first axis to the last."""
    index = fusion_barrier(jax.vmap(jobs_to_show, out_axes=-1)(seen.jobs))
    flat = index + seen.jobs.status.shape[1] * jnp.arange(index.shape[1], dtype=jnp.int32)

    def shown(by_job: Any) -> Any:
        return fusion_barrier(jax.tree.map(lambda leaf: take(leaf.ravel(), flat), by_job))

    jobs, (short, short_notes) = shown(seen.jobs), batch_last((seen, notes))
    legal = shown(sum(getattr(seen.masks, name).astype(jnp.int32) << place for place, name in enumerate(_BY_JOB)))
    masks = short.masks.replace(**{name: legal >> place & 1 == 1 for place, name in enumerate(_BY_JOB)})
    if notes is not None and short_notes is not None:
        short_notes = short_notes.replace(**shown({"progress": notes.progress, "turn": notes.turn}))
    return index, short.replace(jobs=jobs, masks=masks), short_notes
