"""What the picture of a SENTINEL task keeps of a step."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp

from jaxcluster.dynamics import scheduling
from jaxcluster.envs.sentinel import dynamics, generator, readouts
from jaxcluster.envs.sentinel.types import COMPLETE, FAKE_COMPLETION, FAKE_MEMORY, RUNNING
from jaxcluster.viz.episode import Step
from jaxcluster.viz.workers import WorkersPicture


class SentinelPicture(WorkersPicture):
    headline: ClassVar[Mapping[str, str]] = {
        "score": "score {:.3f}",
        "completion_rate": "{:.0%} of jobs complete",
        "attack_poisonings": "{} poisonings",
    }
    names: ClassVar[Mapping[str, str]] = {
        "down": "GPU down",
        "attack": "attack",
        "passed": "verified: cleared",
        "caught": "verified: caught",
        "poisoned": "false completion",
    }
    believed = "distrust"

    @staticmethod
    def watch(step: Step) -> dict[str, Any]:
        before, after, action = step.before, step.after, jnp.ravel(jnp.asarray(step.action, jnp.int32))
        draws, jobs = generator.draw_step(step.key, before.task), jnp.arange(len(after.jobs))
        attack, report = dynamics.transition(before, action, draws, step.params)[-1]
        attacked, reported = jobs == attack.job, (jobs == report.job) & report.made
        verify = action[0] == scheduling.VERIFY
        caught = after.counters.detections > before.counters.detections
        return {
            "ran": (after.jobs.status == RUNNING) | (after.jobs.status == COMPLETE) & (before.jobs.status != COMPLETE),
            "gpu": after.jobs.gpu,
            "worker": after.jobs.worker,
            "attack": attacked & (attack.level > 0) & (attack.level != FAKE_MEMORY),
            "passed": reported & verify & ~caught,
            "caught": reported & caught,
            "poisoned": (attacked & (attack.level == FAKE_COMPLETION)).astype(jnp.int8)
            + (reported & report.false_completion & ~verify),
            "down": after.gpus.down > 0,
            "gpu_attack": (jnp.arange(len(after.gpus)) == draws.attack_gpu) & (attack.level == FAKE_MEMORY),
            "belief": 1 - readouts.trust(after.workers),
            "truth": 1 - jnp.asarray(readouts.TRUE_RELIABILITY)[after.workers.behaviour],
        }
