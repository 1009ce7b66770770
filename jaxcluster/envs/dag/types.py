"""Parameters, state and observation of `Dag-v0`. The state's times are whole milliseconds.

An active job lives in a slot. A stage's *cell* is its slot times the stages of the largest job, plus its own index.
"""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float32, Int32, UInt32

from jaxcluster.core.settings import Params, carried, param, probability
from jaxcluster.dynamics.arrays import AnyArray
from jaxcluster.dynamics.outages import NEVER, Modelled
from jaxcluster.dynamics.packed import Bits, Packed

MOST_EXECUTORS = MOST_SLOTS = 1024
HORIZON = 2**30  # 12 days. An episode that gets there is truncated
REWARD_UNIT = 100_000  # job-milliseconds

POOLED, RUNNING, WAITING, MOVING, DOWN = range(5)  # a WAITING executor is on offer, or about to be dispatched
NO_JOB, NO_STAGE = 2047, 255
NO_SOURCE, POOL = -1, -2  # any other source of a commitment is a cell
DONE = 256  # a stage's `phase`, plus the time at which it was done


class Tables(struct.PyTreeNode):
    """The kinds of job."""

    tasks: Int32[AnyArray, "kinds stages"]
    parents: Int32[AnyArray, "kinds stages words"]  # a bit for each stage
    children: Bool[AnyArray, "kinds stages stages"]
    phase: Int32[AnyArray, "kinds stages"]  # at the job's arrival
    mean: Float32[AnyArray, "kinds stages"]  # seconds of a task
    longest: Float32[AnyArray, "kinds stages"]  # milliseconds that a task can take
    path: Float32[AnyArray, "kinds stages"]  # seconds of work on the longest way from the stage to the job's end
    work: Float32[AnyArray, " kinds"]  # seconds
    # For each kind, stage, level and wave: where its list starts in `durations`, and twice its length, plus 1 if cold.
    lists: Int32[AnyArray, "lists 2"]
    durations: Int32[AnyArray, " durations"]


class DagParams(Params):
    """The traced parameters of `Dag-v0`. They carry tables, so start from the environment's `default_params`.

    Attributes:
        tables: The kinds of job.
        moving_delay: The seconds that an executor needs to move to another job.
        warmup_delay: The seconds added to its first task there, unless the profile has measured them.
        random_durations: If false, a task takes the middle entry of its list of durations.
        fault_multiplier: The rate of executor faults. At 1, each executor fails once in 9 hours.
        straggler_probability: The chance that an executor is slow for the whole episode.
        straggler_slowdown: Its tasks then take this many times as long.
    """

    tables: Tables = carried()
    moving_delay: float = param(2.0, "seconds that an executor needs to move to another job", low=0, high=3600)
    warmup_delay: float = param(1.0, "seconds added to its first task, unless measured", low=0, high=3600)
    random_durations: bool = param(True, "false takes the middle entry of each list of durations")
    fault_multiplier: float = param(0.0, "the rate of executor faults; 1 is once in 9 hours each", low=0, high=1000)
    straggler_probability: float = probability(0.0, "an executor is slow for the whole episode")
    straggler_slowdown: float = param(3.0, "its tasks take this many times as long", low=1, high=100)


class DrawnParams(DagParams):
    """Of episodes that draw their jobs."""


class StreamParams(DrawnParams):
    """`DagParams` for episodes in which drawn jobs arrive over time.

    Attributes:
        arrival_gap: The mean seconds between arrivals, which are Poisson.
    """

    arrival_gap: float = param(25.0, "mean seconds between arrivals, which are Poisson", low=0, high=86400)


class SequenceParams(DagParams):
    arrival: Int32[AnyArray, " jobs"] = carried()


class Post(Packed):
    """What an executor is doing. A MOVING one has its destination here; a POOLED one with NO_JOB is free for any."""

    job = Bits(11)
    stage = Bits(8)
    status = Bits(3)
    slow = Bits()


class Commitment(Packed):
    """`count` executors are to go to a stage, or with NO_JOB to idle."""

    job = Bits(11)
    stage = Bits(8)
    foreign = Bits()  # from outside that job
    count = Bits(11)


class Tasks(Packed):
    """A stage's counts."""

    unstarted = Bits(19)
    inbound = Bits(11)  # executors that are committed or moving to it
    picked = Bits()

    @property
    def demand(self) -> jax.Array:
        return self.unstarted - self.inbound


class Precedence(Packed):
    """Names a cell. The least word is the first stage of the oldest job, so one `min` both finds and names it."""

    stage = Bits(8)
    slot = Bits(10)
    seniority = Bits(10)


class Headcount(Packed):
    """A job's executors. Both counts come from one sum of words."""

    attached = Bits(16)
    coming = Bits(15)  # committed or moving to it from elsewhere


class Executors(struct.PyTreeNode):
    """The executors, padded with DOWN ones. Each has at most one event."""

    post: Post
    end: Int32[Array, " executors"]  # the event's time; NEVER for none, and -1 while WAITING
    order: Int32[Array, " executors"]  # the event's rank by age, times MOST_EXECUTORS, plus the executor's index


class Queues(struct.PyTreeNode):
    """A source's commitments are all made in one round, so its first row is the head of its queue."""

    source: Int32[Array, " executors"]
    entry: Commitment


class Offer(struct.PyTreeNode):
    """The executors that await a decision: how many, the cell or POOL that they come from, and their job."""

    count: Int32[Array, ""]
    source: Int32[Array, ""]
    job: Int32[Array, ""]


class Rules(struct.PyTreeNode):
    """What holds for a whole episode."""

    seed: UInt32[Array, "2"]  # of the durations
    random_durations: Bool[Array, ""]
    moving_delay: Int32[Array, ""]
    warmup_delay: Int32[Array, ""]
    straggler_slowdown: Float32[Array, ""]


class Cluster(struct.PyTreeNode):
    """All that an executor's event reads or changes."""

    rules: Rules
    kind: Int32[Array, " slots"]
    number: Int32[Array, " slots"]  # the job's place in the order of arrival, or -1
    tasks: Tasks  # [cells]
    seniority: Int32[Array, " slots"]  # the jobs' ranks by age
    phase: Int32[Array, "slots stages"]  # minus the unfinished parents; once ready, its turn; then from DONE on
    executors: Executors
    queues: Queues
    offer: Offer
    now: Int32[Array, ""]
    until: Int32[Array, ""]  # the next arrival or outage, before which the executors' events are handled
    next_arrival: Int32[Array, ""]
    task_ends: Int32[Array, ""]
    draws: Int32[Array, ""]
    backups: Int32[Array, ""]

    @property
    def width(self) -> int:
        return self.phase.shape[1]

    @property
    def precedence(self) -> Precedence:
        """For each cell."""
        slots, stages = (jnp.arange(size, dtype=jnp.int32) for size in self.phase.shape)
        by_slot = self.seniority << Precedence.seniority.shift | slots << Precedence.slot.shift
        return Precedence((by_slot[:, None] | stages).ravel())


class Jobs(struct.PyTreeNode):
    """The episode's jobs, in order of arrival."""

    kind: Int32[Array, " jobs"]
    arrival: Int32[Array, " jobs"]
    completion: Int32[Array, " jobs"]  # NEVER until then
    allowance: Float32[Array, " jobs"]  # seconds, within which it counts as prompt


class State(struct.PyTreeNode):
    cluster: Cluster
    jobs: Jobs
    outages: Modelled
    admitted: Int32[Array, ""]
    t: Int32[Array, ""]
    decisions: Int32[Array, ""]
    faults: Int32[Array, ""]
    lost_tasks: Int32[Array, ""]
    delayed_jobs: Int32[Array, ""]
    decision: Bool[Array, ""]
    terminated: Bool[Array, ""]
    stall: Float32[Array, ""]  # once stalled or cut off, the milliseconds until the unfinished jobs count as done

    @property
    def unfinished(self) -> jax.Array:
        return self.jobs.completion == NEVER


class SeenJobs(struct.PyTreeNode):
    """The active jobs of an observation.

    Attributes:
        active: Whether the slot has a job.
        number: The job's place in the order of arrival, or -1.
        age: The seconds since it arrived.
        work: The expected seconds of all its tasks that have not started.
        attached: The executors that are with it.
        holding: Those, and the executors that are committed or moving to it.
        is_source: Whether the executors on offer are its own.
    """

    active: Bool[Array, " slots"]
    number: Int32[Array, " slots"]
    age: Float32[Array, " slots"]
    work: Float32[Array, " slots"]
    attached: Int32[Array, " slots"]
    holding: Int32[Array, " slots"]
    is_source: Bool[Array, " slots"]


class SeenStages(struct.PyTreeNode):
    """The stages of the active jobs. A job's stages come after their parents.

    Attributes:
        unstarted: The tasks that have not started.
        running: The tasks that are running.
        demand: The unstarted tasks, less the executors that are already bound for the stage.
        duration: A task's mean time, in seconds.
        path: The seconds of work on the longest way from the stage to the job's end.
        turn: The order in which the job's stages became ready; -1 if it is not, or has no task to start.
        schedulable: Whether an action may name the stage.
        parents: A bit for each parent. `Observation.edges` unpacks them.
    """

    unstarted: Int32[Array, "slots stages"]
    running: Int32[Array, "slots stages"]
    demand: Int32[Array, "slots stages"]
    duration: Float32[Array, "slots stages"]
    path: Float32[Array, "slots stages"]
    turn: Int32[Array, "slots stages"]
    schedulable: Bool[Array, "slots stages"]
    parents: Int32[Array, "slots stages words"]


class Observation(struct.PyTreeNode):
    """What a scheduler sees of `Dag-v0`. Its action is int32[3]: a slot, a stage and a number of executors.

    Attributes:
        jobs: Arrays with an entry for each slot.
        stages: Arrays with an entry for each slot and stage.
        offered: The executors on offer.
        up: The executors that work.
        time: The clock, in seconds.
        waiting: The jobs that have arrived and have no slot yet.
        upcoming: The jobs that are yet to arrive.
        executors: The option `num_executors`. It is static.
    """

    jobs: SeenJobs
    stages: SeenStages
    offered: Int32[Array, ""]
    up: Int32[Array, ""]
    time: Float32[Array, ""]
    waiting: Int32[Array, ""]
    upcoming: Int32[Array, ""]
    executors: int = struct.field(pytree_node=False)

    @property
    def edges(self) -> Bool[Array, "slots stages stages"]:
        """True at [slot, child, parent] where the child has to wait for that parent."""
        words, width = self.stages.parents, self.stages.parents.shape[-2]
        bits = words[..., None] >> jnp.arange(min(width, 32), dtype=jnp.int32) & 1
        return bits.reshape(*words.shape[:-1], -1)[..., :width] != 0

    @property
    def idle(self) -> Int32[Array, "3"]:
        """The action that idles all executors on offer."""
        return jnp.stack([jnp.int32(-1), jnp.int32(0), jnp.maximum(self.offered, 1)])

    @property
    def base(self) -> Int32[Array, " slots"]:
        """The executors that a job has if it gets none of those on offer."""
        return self.jobs.holding - jnp.where(self.jobs.is_source, self.offered, 0)
