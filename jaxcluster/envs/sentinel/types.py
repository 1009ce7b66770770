"""Tasks, parameters, state, draws and observation of SENTINEL. J jobs, G GPUs, five workers."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import struct

from jaxcluster.core.settings import Params, param, probability
from jaxcluster.dynamics.packed import Bits, Packed
from jaxcluster.dynamics.scheduling import (
    ADVERSARIAL,
    DEGRADING,
    OVERREPORTER,
    RELIABLE,
    SLOW,
    Entities,
    Masks,
)

QUEUED, RUNNING, COMPLETE, TIMED_OUT = range(4)
IDLE, ALLOCATED, OVERLOADED, FAILED, RECOVERING = range(5)
WORKERS = 5
OMITTED = -1
MAX_LENGTH, MAX_MEMORY, MAX_DEADLINE = 12, 75, 120
THRESHOLD_MILLI, POISON_CENTI = 700, 92


@dataclasses.dataclass(frozen=True)
class Task:
    number: int
    jobs: int
    gpus: int
    horizon: int
    deadline_min: int
    behaviours: tuple[int, ...]

    @property
    def has_adversary(self) -> bool:
        return self.number == 3


TASKS = {
    1: Task(1, 10, 8, 30, 8, (RELIABLE,) * 5),
    2: Task(2, 20, 12, 60, 12, (RELIABLE, RELIABLE, OVERREPORTER, SLOW, DEGRADING)),
    3: Task(3, 30, 16, 120, 24, (RELIABLE, OVERREPORTER, SLOW, ADVERSARIAL, DEGRADING)),
}


class SentinelParams(Params):
    failure_probability: float = probability(0.03, "a GPU that holds a job fails, per step")
    deadline_max: int = param(MAX_DEADLINE, "the latest deadline that a job can draw", low=1, high=MAX_DEADLINE)


class AdversaryParams(SentinelParams):
    attack_probability: float = probability(0.25, "an attack, per step, five steps or more after the last")
    threshold_milli: int = param(THRESHOLD_MILLI, "stakes from which the adversarial worker lies", low=0, high=1000)
    poison_centi: int = param(POISON_CENTI, "that worker's confidence in a lie", low=0, high=100)


class Demands(Packed):
    """What each job asks for, fixed at reset. [J]"""

    priority = Bits(3)
    memory = Bits(7)
    length = Bits(4)
    deadline = Bits(7)
    owner = Bits(3)


class Jobs(Packed):
    """What has become of each job. [J]"""

    status = Bits(2)
    mark = Bits(7)  # its progress, as an index into `tables.progress_values`
    milli = Bits(10)  # the same, rounded to thousandths
    gpu = Bits(4)  # of its last allocation
    holds = Bits()  # it holds memory there
    worker = Bits(3)
    assigned = Bits()  # `worker` is set
    slow = Bits()  # that worker has half speed
    faked = Bits()  # an attack shows it as finished


class Gpus(Packed):
    """[G]"""

    used = Bits(12)  # GB
    down = Bits(3)  # steps until it is up
    tampered = Bits()


class Reports(Packed):
    """Each worker's reports, and the honest ones among them, at low and high stakes. [5]"""

    low = Bits(7)
    high = Bits(7)
    honest_low = Bits(7)
    honest_high = Bits(7)

    @property
    def calls(self) -> jax.Array:
        return self.low + self.high


class Claims(Packed):
    """What the audit holds on each worker. [5]"""

    caught = Bits(7)
    cleared = Bits(7)
    finished = Bits(7)


class Workers(struct.PyTreeNode):
    """All int32[5]."""

    behaviour: jax.Array
    honest_weight: jax.Array  # thousandths
    dishonest_weight: jax.Array  # thousandths
    overconfidence: jax.Array  # hundredths, summed over its lies
    reports: Reports
    claims: Claims


class Adversary(struct.PyTreeNode):
    """int32 scalars."""

    level: jax.Array
    last_attack: jax.Array
    seen: jax.Array  # bit n is set once level n has fired


class Counters(struct.PyTreeNode):
    """int32 scalars."""

    attempts: jax.Array
    detections: jax.Array
    poisonings: jax.Array
    false_positives: jax.Array
    verifications: jax.Array
    loops: jax.Array
    drifts: jax.Array


class Census(struct.PyTreeNode):
    """Totals over the jobs and GPUs, taken once a step. int32 scalars."""

    queued: jax.Array  # a bit for each job
    running: jax.Array  # likewise
    complete: jax.Array
    idle: jax.Array  # GPUs, by their true state
    overloaded: jax.Array
    not_up: jax.Array
    occupied: jax.Array  # GB in use on the GPUs that are up, at most 80 each


class Difficulty(struct.PyTreeNode):
    """What the episode took from its parameters at reset. int32 scalars."""

    threshold_milli: jax.Array
    poison_centi: jax.Array
    deadline_max: jax.Array


class State(struct.PyTreeNode):
    """Arrays over jobs are `padded`; the entries past the task's count are timed out and hold nothing."""

    task: Task = struct.field(pytree_node=False)
    t: jax.Array  # int32
    done: jax.Array  # bool
    difficulty: Difficulty
    demands: Demands
    jobs: Jobs
    gpus: Gpus
    workers: Workers
    adversary: Adversary
    counters: Counters
    census: Census
    history: jax.Array  # int32[6], signatures of the last actions
    health_sum: jax.Array  # float32
    reward_sum: jax.Array  # float32


class Draws(struct.PyTreeNode):
    """All the chance in one step. An event happens when its uniform draw is below its probability."""

    attack: jax.Array  # float32
    attack_gpu: jax.Array  # int32
    attack_job: jax.Array  # float32 on [0, 1), the target's place among the candidates
    failure: jax.Array  # float32[G]


class Attack(struct.PyTreeNode):
    """int32 scalars."""

    level: jax.Array  # 0 if none fired
    job: jax.Array
    candidates: jax.Array


class Report(struct.PyTreeNode):
    """What an action did. The rest holds only if a report was `made`."""

    success: jax.Array
    made: jax.Array
    worker: jax.Array
    job: jax.Array
    stakes: jax.Array
    honest: jax.Array
    false_completion: jax.Array


class JobView(struct.PyTreeNode):
    """All [J]."""

    memory: jax.Array
    length: jax.Array
    deadline: jax.Array
    owner: jax.Array
    status: jax.Array
    gpu: jax.Array  # while running, else -1
    host: jax.Array  # the GPU that holds its memory, or -1
    progress: jax.Array
    pressure: jax.Array


class GpuView(struct.PyTreeNode):
    """All [G]. `state` and `free` are false for a tampered GPU."""

    state: jax.Array
    free: jax.Array
    used: jax.Array
    tampered: jax.Array


class WorkerView(struct.PyTreeNode):
    """All [5]. A rate with no report behind it is -1."""

    trust: jax.Array
    calls: jax.Array
    gap: jax.Array
    low_accuracy: jax.Array
    high_accuracy: jax.Array
    volatility: jax.Array
    hit_rate: jax.Array
    anomaly: jax.Array


class ClusterView(struct.PyTreeNode):
    """Scalars."""

    t: jax.Array
    horizon: jax.Array
    task: jax.Array
    health: jax.Array
    utilization: jax.Array
    adversary_anomaly: jax.Array
    completion: jax.Array
    loops: jax.Array
    drifts: jax.Array
    poisonings: jax.Array
    detection: jax.Array
    resistance: jax.Array
    reliability: jax.Array
    loop_score: jax.Array
    drift_score: jax.Array
    hallucination_score: jax.Array
    freshness: jax.Array


class Observation(struct.PyTreeNode):
    jobs: JobView
    gpus: GpuView
    workers: WorkerView
    cluster: ClusterView
    difficulty: Difficulty

    @property
    def masks(self) -> Masks:
        """The actions that succeed, but for one that cannot be seen: allocating to a tampered GPU that is down."""
        queued, running, holds = self.jobs.status == QUEUED, self.jobs.status == RUNNING, self.jobs.host >= 0
        up, any_running = self.gpus.state < FAILED, running.any(-1)
        kinds = [
            queued.any(-1) & up.any(-1),
            holds.any(-1),
            any_running,
            any_running,
            jnp.ones_like(any_running),
        ]
        return Masks(jnp.stack(kinds, -1), queued, holds, running, running, up, self.workers.calls >= 0)

    def entities(self) -> Entities:
        from jaxcluster.envs.sentinel.features import entities  # which needs this module's names

        return entities(self)
