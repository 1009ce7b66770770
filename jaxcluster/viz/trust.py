"""What the picture of `Trust-v0` keeps of a step."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp

from jaxcluster.dynamics import ledger, scheduling
from jaxcluster.envs.trust import dynamics, generator
from jaxcluster.envs.trust.constants import ACCEPTED, RUNNING
from jaxcluster.viz.episode import Step
from jaxcluster.viz.workers import WorkersPicture


class TrustPicture(WorkersPicture):
    limits: ClassVar[Mapping[str, int]] = {"num_gpus": 128, "num_jobs": 512, "max_steps": 4096}
    headline: ClassVar[Mapping[str, str]] = {
        "completion_rate": "{:.0%} of jobs good",
        "poisoned_results": "{} poisoned",
        "verifications": "{} verifications",
    }
    names: ClassVar[Mapping[str, str]] = {
        "down": "GPU down",
        "degraded": "GPU degraded",
        "attack": "attack",
        "passed": "verified: good",
        "caught": "verified: caught",
        "poisoned": "poisoned result accepted",
    }
    believed = "risk at\nhigh stakes"

    @staticmethod
    def watch(step: Step) -> dict[str, Any]:
        before, after, info, count = step.before, step.after, step.timestep.info, step.before.num_jobs
        kind, job, *_ = jnp.ravel(jnp.asarray(step.action))
        acted = jnp.where((jnp.arange(len(after.jobs)) == job) & ~info["illegal_action"], kind, scheduling.TICK)
        caught = (acted == scheduling.VERIFY) & info["detected"]
        ran = (before.jobs.status == RUNNING) & ~caught & (acted != scheduling.PREEMPT) | (acted == scheduling.ALLOCATE)
        draws = generator.draw_step(step.key, count, len(after.gpus.used))
        workers = after.workers
        return {
            "ran": ran,
            "gpu": after.jobs.gpu,
            "worker": after.jobs.worker,
            "attack": ran & (draws.forgery < step.params.attack_probability * dynamics.FORGERY_SHARE),
            "passed": (acted == scheduling.VERIFY) & ~caught,
            "caught": caught,
            "poisoned": (after.jobs.status == ACCEPTED) & (before.jobs.status != ACCEPTED) & after.jobs.bad,
            "down": after.gpus.health.down > 0,
            "degraded": dynamics.degraded(after)
            | dynamics.cascading(after) & (after.t > dynamics.CASCADE_DEGRADED_UNTIL),
            "gpu_attack": after.gpus.squatter == dynamics.SQUATTER_STEPS,
            "belief": ledger.risk(workers.ledger)[:, 1],
            "truth": dynamics.chance_of_bad(workers.behaviour, workers.allocations, jnp.bool_(True)),
        }
