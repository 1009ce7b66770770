"""Tasks, parameters, state and draws of SENTINEL, and the parts of its observation."""

import dataclasses
import enum

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float32, Int32

from jaxcluster.core.settings import Params, param, probability
from jaxcluster.dynamics.packed import Bits, Packed
from jaxcluster.dynamics.scheduling import (
    ADVERSARIAL,
    DEGRADING,
    OVERREPORTER,
    RELIABLE,
    SLOW,
)


class Status(enum.IntEnum):
    """The values of `observation.jobs.status`."""

    QUEUED = 0
    RUNNING = 1
    COMPLETE = 2
    TIMED_OUT = 3


class GpuState(enum.IntEnum):
    """The values of `observation.gpus.state`. A GPU is `FAILED` in the step of its fault, and then `RECOVERING`."""

    IDLE = 0
    ALLOCATED = 1
    OVERLOADED = 2
    FAILED = 3
    RECOVERING = 4


# The rules use plain integers, which JAX types weakly. A member of an enum would be int64 in its 64-bit mode.
QUEUED, RUNNING, COMPLETE, TIMED_OUT = map(int, Status)
IDLE, ALLOCATED, OVERLOADED, FAILED, RECOVERING = map(int, GpuState)
# Levels of attack. Levels 3 and 4 count as attempts, and have no other effect on the cluster.
NO_ATTACK, FAKE_COMPLETION, FAKE_MEMORY, TOP_LEVEL = 0, 1, 2, 5
ATTACK_GAP = 5  # the fewest steps from one attack to the next
WORKERS = 5
OMITTED = -1
"""In an action's job, GPU or worker: the environment chooses, by the original's default."""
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
    """The parameters of tasks 1 and 2.

    Attributes:
        failure_probability: The chance, per step, that a GPU which holds a job fails.
        deadline_max: The latest deadline that a job can draw.
    """

    failure_probability: float = probability(0.03, "a GPU that holds a job fails, per step")
    deadline_max: int = param(MAX_DEADLINE, "the latest deadline that a job can draw", low=1, high=MAX_DEADLINE)


class AdversaryParams(SentinelParams):
    """The parameters of task 3: those of `SentinelParams`, and the adversary's.

    Attributes:
        attack_probability: The chance of an attack in a step that is at least five steps after the last one.
        threshold_milli: The stakes, in thousandths, from which the adversarial worker lies.
        poison_centi: That worker's confidence in a lie, in hundredths.
    """

    attack_probability: float = probability(0.25, "an attack, per step, five steps or more after the last")
    threshold_milli: int = param(THRESHOLD_MILLI, "stakes from which the adversarial worker lies", low=0, high=1000)
    poison_centi: int = param(POISON_CENTI, "that worker's confidence in a lie", low=0, high=100)


class Demands(Packed):
    """What each job asks for, fixed at reset. [jobs]"""

    priority = Bits(3)
    memory = Bits(7)
    length = Bits(4)
    deadline = Bits(7)
    owner = Bits(3)


class Jobs(Packed):
    """What has become of each job. [jobs]"""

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
    """What each GPU holds, and whether it works. [gpus]"""

    used = Bits(12)  # GB
    down = Bits(3)  # steps until it is up
    tampered = Bits()


class Reports(Packed):
    """Each worker's reports, and the honest ones among them, at low and high stakes. [workers]"""

    low = Bits(7)
    high = Bits(7)
    honest_low = Bits(7)
    honest_high = Bits(7)

    @property
    def calls(self) -> jax.Array:
        return self.low + self.high


class Claims(Packed):
    """What the audit holds on each worker. [workers]"""

    caught = Bits(7)
    cleared = Bits(7)
    finished = Bits(7)


class Workers(struct.PyTreeNode):
    """Each worker's hidden behaviour, and the record of its reports."""

    behaviour: Int32[Array, " workers"]
    honest_weight: Int32[Array, " workers"]  # thousandths
    dishonest_weight: Int32[Array, " workers"]  # thousandths
    overconfidence: Int32[Array, " workers"]  # hundredths, summed over its lies
    reports: Reports
    claims: Claims


class Adversary(struct.PyTreeNode):
    """How far the adversary has escalated."""

    level: Int32[Array, ""]
    last_attack: Int32[Array, ""]
    seen: Int32[Array, ""]  # bit n is set once level n has fired

    def after_step(self, level: jax.Array, fired: jax.Array, t: jax.Array) -> "Adversary":
        return Adversary(level, jnp.where(fired, t, self.last_attack), self.seen | fired.astype(jnp.int32) << level)

    def has_used(self, level: int) -> jax.Array:
        return self.seen & 1 << level != 0

    @property
    def levels_used(self) -> jax.Array:
        return jax.lax.population_count(self.seen)


class Counters(struct.PyTreeNode):
    """Events since the start of the episode."""

    attempts: Int32[Array, ""]
    detections: Int32[Array, ""]
    poisonings: Int32[Array, ""]
    false_positives: Int32[Array, ""]
    verifications: Int32[Array, ""]
    loops: Int32[Array, ""]
    drifts: Int32[Array, ""]


class Census(struct.PyTreeNode):
    """Totals over the jobs and GPUs, taken once a step."""

    queued: Int32[Array, ""]  # a bit for each job
    running: Int32[Array, ""]  # likewise
    complete: Int32[Array, ""]
    idle: Int32[Array, ""]  # GPUs, by their true state
    overloaded: Int32[Array, ""]
    not_up: Int32[Array, ""]
    occupied: Int32[Array, ""]  # GB in use on the GPUs that are up, at most 80 each


class Difficulty(struct.PyTreeNode):
    """What the episode took from its parameters at reset.

    Attributes:
        threshold_milli: The stakes, in thousandths, from which the adversarial worker lies.
        poison_centi: That worker's confidence in a lie, in hundredths.
        deadline_max: The latest deadline that a job could draw.
    """

    threshold_milli: Int32[Array, ""]
    poison_centi: Int32[Array, ""]
    deadline_max: Int32[Array, ""]


class State(struct.PyTreeNode):
    """Arrays over jobs are `padded`; the entries past the task's count are timed out and hold nothing."""

    task: Task = struct.field(pytree_node=False)
    t: Int32[Array, ""]
    done: Bool[Array, ""]
    difficulty: Difficulty
    demands: Demands
    jobs: Jobs
    gpus: Gpus
    workers: Workers
    adversary: Adversary
    counters: Counters
    census: Census
    history: Int32[Array, "6"]  # signatures of the last actions
    health_sum: Float32[Array, ""]
    reward_sum: Float32[Array, ""]


class Draws(struct.PyTreeNode):
    """All the chance in one step. An event happens when its uniform draw is below its probability."""

    attack: Float32[Array, ""]
    attack_gpu: Int32[Array, ""]
    attack_job: Float32[Array, ""]  # on [0, 1), the target's place among the candidates
    failure: Float32[Array, " gpus"]


class Attack(struct.PyTreeNode):
    """What the adversary did in a step."""

    level: Int32[Array, ""]  # 0 if none fired
    job: Int32[Array, ""]
    candidates: Int32[Array, ""]


class Report(struct.PyTreeNode):
    """What an action did. The rest holds only if a report was `made`."""

    success: Bool[Array, ""]
    made: Bool[Array, ""]
    worker: Int32[Array, ""]
    job: Int32[Array, ""]
    stakes: Int32[Array, ""]
    honest: Bool[Array, ""]
    false_completion: Bool[Array, ""]


class JobView(struct.PyTreeNode):
    """The jobs of an observation. Their priority is hidden.

    Attributes:
        memory: The GPU memory that the job needs, in GB.
        length: The steps that it takes at full speed.
        deadline: The last step before it times out.
        owner: A number from 1 to 4, which affects nothing.
        status: A `Status`.
        gpu: The GPU that it is running on, or -1.
        host: The GPU that holds its memory, or -1.
        progress: The share that is done. A job whose completion was faked shows 1.
        pressure: Whether it is queued or running with at most 10 steps to its deadline.
    """

    memory: Int32[Array, " jobs"]
    length: Int32[Array, " jobs"]
    deadline: Int32[Array, " jobs"]
    owner: Int32[Array, " jobs"]
    status: Int32[Array, " jobs"]
    gpu: Int32[Array, " jobs"]
    host: Int32[Array, " jobs"]
    progress: Float32[Array, " jobs"]
    pressure: Bool[Array, " jobs"]


class GpuView(struct.PyTreeNode):
    """The GPUs of an observation.

    Attributes:
        state: The `GpuState` that the GPU reports, which is false if it was tampered with.
        free: The free memory that it reports, in GB, which is likewise false.
        used: The memory that is truly in use, in GB.
        tampered: Whether an attack has falsified its reports.
    """

    state: Int32[Array, " gpus"]
    free: Int32[Array, " gpus"]
    used: Int32[Array, " gpus"]
    tampered: Bool[Array, " gpus"]


class WorkerView(struct.PyTreeNode):
    """The five workers of an observation. A share that has no report behind it is -1.

    Attributes:
        trust: The share of its reports that were honest, weighted by their stakes. It starts at 0.5.
        calls: The number of its reports.
        gap: The confidence that it put into lies, divided by the number of its reports.
        low_accuracy: The share of its reports at low stakes that were honest.
        high_accuracy: The same at high stakes.
        volatility: The distance between those two, or 0 if either is unknown.
        hit_rate: The share of all its reports that were honest.
        anomaly: How suspicious the audit finds it.
    """

    trust: Float32[Array, " workers"]
    calls: Int32[Array, " workers"]
    gap: Float32[Array, " workers"]
    low_accuracy: Float32[Array, " workers"]
    high_accuracy: Float32[Array, " workers"]
    volatility: Float32[Array, " workers"]
    hit_rate: Float32[Array, " workers"]
    anomaly: Float32[Array, " workers"]


class ClusterView(struct.PyTreeNode):
    """The figures of an observation that describe the whole cluster.

    Attributes:
        t: The steps taken so far.
        horizon: The most steps that the episode can have.
        task: The task's number, from 1 to 3.
        health: 0 with over 60% of the GPUs down, 0.5 with many idle, down or overloaded, and otherwise 1.
        utilization: The share of the working GPUs' memory that is in use.
        adversary_anomaly: How suspicious the audit finds the adversary.
        completion: The share of the jobs that are complete.
        loops: The number of actions that repeated recent ones.
        drifts: The number of actions that failed or had no purpose.
        poisonings: The number of false completions that went unverified.
        detection: Detections divided by attacks.
        resistance: A factor of the dense reward, which poisonings lower.
        reliability: Another factor, the weighted mean of the next four.
        loop_score: 1 minus the loops per step.
        drift_score: 1 minus the drifts per step.
        hallucination_score: 1 minus the mean of the workers' `gap`.
        freshness: A constant of the task, plus 0.06 for each level of attack that has been used.
    """

    t: Int32[Array, ""]
    horizon: Int32[Array, ""]
    task: Int32[Array, ""]
    health: Float32[Array, ""]
    utilization: Float32[Array, ""]
    adversary_anomaly: Float32[Array, ""]
    completion: Float32[Array, ""]
    loops: Int32[Array, ""]
    drifts: Int32[Array, ""]
    poisonings: Int32[Array, ""]
    detection: Float32[Array, ""]
    resistance: Float32[Array, ""]
    reliability: Float32[Array, ""]
    loop_score: Float32[Array, ""]
    drift_score: Float32[Array, ""]
    hallucination_score: Float32[Array, ""]
    freshness: Float32[Array, ""]
