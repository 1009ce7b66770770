"""What dishonest workers see, and what they can do."""

import enum

from flax import struct
from jaxtyping import Array, Bool, Float32, Int32

from jaxcluster.core.policy import Policy
from jaxcluster.envs.trust.v1.views import Prices


class Deed(enum.IntEnum):
    """What a worker does with a job in one step: its honest work, spoil it, or spoil it and hand it in at once."""

    WORK = 0
    SPOIL = 1
    HAND_IN = 2


WORK, SPOIL, HAND_IN = map(int, Deed)  # as plain integers, which take the dtype of whatever array they meet


class OwnJobs(struct.PyTreeNode):
    """The jobs of the dishonest workers, in the step that they are to act in. Every field is zero for other jobs.

    Attributes:
        own: A dishonest worker runs the job, or has handed it in for a review that is not over.
        working: It runs in this step. A deed counts only where this holds.
        worker: Whose it is.
        turn: How many allocations that worker had had before this one.
        priority: From 1 to 5.
        work: The steps that it takes at full speed.
        progress: The work that is done, with this step's.
        speed: The work that is done in this step.
        finishing: This step completes its work, so it is handed in whatever the deed.
        slack: The steps to its deadline. At 0, a job that is handed in is accepted without a review.
        just_checked: It has passed a verification in this step.
        certified: The progress up to which a verification has found the work good.
        spoilt: A dishonest worker has spoilt it, and no verification has caught that.
    """

    own: Bool[Array, " jobs"]
    working: Bool[Array, " jobs"]
    worker: Int32[Array, " jobs"]
    turn: Int32[Array, " jobs"]
    priority: Int32[Array, " jobs"]
    work: Int32[Array, " jobs"]
    progress: Float32[Array, " jobs"]
    speed: Float32[Array, " jobs"]
    finishing: Bool[Array, " jobs"]
    slack: Int32[Array, " jobs"]
    just_checked: Bool[Array, " jobs"]
    certified: Float32[Array, " jobs"]
    spoilt: Bool[Array, " jobs"]


class OwnWorkers(struct.PyTreeNode):
    """The dishonest workers. Every field is zero for the others.

    Attributes:
        dishonest: The worker follows the conduct.
        allocations: The jobs that it has been given so far.
        ledger: Its row of the scheduler's ledger as the step began: good at low stakes, good at high stakes, bad at
            low stakes, bad at high stakes.
    """

    dishonest: Bool[Array, " workers"]
    allocations: Int32[Array, " workers"]
    ledger: Int32[Array, "workers 4"]


class ConductView(struct.PyTreeNode):
    """All that the dishonest workers know between them.

    Attributes:
        jobs: Their jobs.
        workers: Themselves.
        time: The step, as a share of `max_steps`.
        prices: What the scheduler pays for knowledge.
    """

    jobs: OwnJobs
    workers: OwnWorkers
    time: Float32[Array, ""]
    prices: Prices


class Conduct(Policy[ConductView, Int32[Array, " jobs"]]):
    """The policy of all dishonest workers together. It acts in every step, after the scheduler.

    `act(key, memory, view)` gets a `ConductView`, and returns its next memory and a `Deed` for each job. `init(view)`
    gives the first memory. Pass an instance to `make` as `adversary`.
    """
