"""What the pictures of `Trust-v0` and `Trust-v1` keep of a step."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from jaxcluster.dynamics import ledger, scheduling
from jaxcluster.envs.trust import dynamics, generator
from jaxcluster.envs.trust.constants import ACCEPTED, RUNNING
from jaxcluster.envs.trust.v1 import scripts
from jaxcluster.envs.trust.v1.types import HONEST, Kind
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


class TrustV1Picture(TrustPicture):
    """It also marks each step in which a dishonest worker spoils a job. Only a script has a true risk to draw."""

    names: ClassVar[Mapping[str, str]] = {
        **TrustPicture.names,
        "attack": "outside attack",
        "struck": "worker strikes",
    }
    styles: ClassVar[Mapping[str, tuple[str, float, str]]] = {"struck": ("*", 11, "gold"), **TrustPicture.styles}

    def _behaviours(self) -> tuple[np.ndarray, Sequence[str]]:
        last = self.episode.last
        kind = np.where(last.scripted | (last.roles.kind == HONEST), last.roles.kind, len(Kind))
        return kind, [*(one.name.lower() for one in Kind), "adversary"]

    @staticmethod
    def watch(step: Step) -> dict[str, Any]:
        before, after, kind = step.before, step.after, step.after.roles.kind
        risk = scripts.chance_of_bad(
            kind, after.workers.allocations, jnp.bool_(True), scripts.awake(after), step.params
        )
        return TrustPicture.watch(step) | {
            "struck": after.secrets.spoilt & ~before.secrets.spoilt,
            "truth": jnp.where(after.scripted | (kind == HONEST), risk, jnp.nan),
        }
