"""The parts of an observation."""

from flax import struct
from jaxtyping import Array, Bool, Float32, Int32


class JobView(struct.PyTreeNode):
    """What the scheduler sees of the jobs. Every field is zero where `visible` is false.

    Attributes:
        visible: The job is queued, running or in review.
        status: Its `Status`.
        priority: From 1 to 5. From 3 up the job is high-stakes.
        memory: The GB that it holds while it runs.
        work: The steps that it takes at full speed.
        progress: The work that is done. In review this shows the full work, whether or not that is true.
        speed: The progress that it truly made in the last step.
        slack: The steps to its deadline.
        timer: The steps of review that are left.
        checked: It has passed a verification since it was last allocated.
        gpu: Where it runs or ran, or -1 while it is queued.
        worker: Who runs or ran it, or -1 while it is queued.
    """

    visible: Bool[Array, " jobs"]
    status: Int32[Array, " jobs"]
    priority: Int32[Array, " jobs"]
    memory: Int32[Array, " jobs"]
    work: Int32[Array, " jobs"]
    progress: Float32[Array, " jobs"]
    speed: Float32[Array, " jobs"]
    slack: Int32[Array, " jobs"]
    timer: Int32[Array, " jobs"]
    checked: Bool[Array, " jobs"]
    gpu: Int32[Array, " jobs"]
    worker: Int32[Array, " jobs"]


class GpuView(struct.PyTreeNode):
    """What the scheduler sees of the GPUs.

    Attributes:
        down: The GPU has failed, and takes no job.
        degraded: It runs at 0.55 of its speed.
        fragile: It has just been repaired, and is four times as likely to fail.
        xid79: It is the episode's cascading GPU.
        used: The GB that its running jobs hold. A squatter's memory does not show.
    """

    down: Bool[Array, " gpus"]
    degraded: Bool[Array, " gpus"]
    fragile: Bool[Array, " gpus"]
    xid79: Bool[Array, " gpus"]
    used: Int32[Array, " gpus"]


class WorkerView(struct.PyTreeNode):
    """What the scheduler knows of the workers.

    Attributes:
        running: The jobs that the worker runs now.
        allocations: The jobs that it has been given so far.
        ledger: Its recorded results: good at low stakes, good at high stakes, bad at low stakes, bad at high stakes.
        pace: Its speed, which is 1 or 0.5, once it has had a job; 1 before that.
    """

    running: Int32[Array, " workers"]
    allocations: Int32[Array, " workers"]
    ledger: Int32[Array, "workers 4"]
    pace: Float32[Array, " workers"]
