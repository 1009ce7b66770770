"""Parameters, state, draws and observation of `Trust-v0`."""

from flax import struct
from jaxtyping import Array, Bool, Float32, Int32

from jaxcluster.core.settings import Params, param, probability
from jaxcluster.dynamics.faults import Health
from jaxcluster.dynamics.packed import Bits, Packed
from jaxcluster.dynamics.scheduling import Entities, Masks
from jaxcluster.envs.trust import features, tallies
from jaxcluster.envs.trust.views import GpuView, JobView, WorkerView


class TrustParams(Params):
    """The traced parameters of `Trust-v0`. The defaults are the preset `default`."""

    adversary_probability: float = probability(0.75, "a worker is dishonest")
    attack_probability: float = probability(0.25, "an outside attack, per step at the default sizes")
    failure_probability: float = probability(0.01, "a GPU fails, per GPU and step")
    secondary_failure_probability: float = probability(0.05, "a secondary fault, per step and 16 GPUs")
    cascade_probability: float = probability(0.5, "the episode has a cascading GPU")
    discovery_probability: float = probability(0.3, "an accepted result's quality comes to light")
    verify_cost: float = param(0.25, "cost of a verification, in average job values", low=0, high=1000)


class Demands(Packed):
    """What each job asks for, fixed at reset."""

    priority = Bits(3)
    memory = Bits(7)  # GB
    work = Bits(5)  # steps at speed 1
    deadline = Bits(15)


class Jobs(Packed):
    """What has become of each job."""

    status = Bits(3)
    timer = Bits(3)  # steps of review left
    checked = Bits()  # verified since its last allocation
    bad = Bits()  # its result will be wrong
    early = Bits()  # its worker will stop at 60% of the work
    slow = Bits()  # its worker has half speed
    faulted = Bits()  # a failure or the divergent GPU ever touched it
    corrupted = Bits()  # a worker or an attack ever made it bad
    worker = Bits(8)  # of the last allocation
    gpu = Bits(12)  # likewise


class Gpus(struct.PyTreeNode):
    health: Health
    squatter: Int32[Array, " gpus"]  # steps for which an attacker still holds memory
    used: Int32[Array, " gpus"]  # memory of the running jobs
    cascading: Int32[Array, ""]  # the cascading GPU or -1


class Workers(struct.PyTreeNode):
    behaviour: Int32[Array, " workers"]
    running: Int32[Array, " workers"]
    allocations: Int32[Array, " workers"]
    ledger: Int32[Array, "workers 4"]


class Tally(struct.PyTreeNode):
    """What only the metrics need."""

    verifications: Int32[Array, ""]
    detections: Int32[Array, ""]
    busy: Int32[Array, ""]  # GPU-steps with a job
    work_lost: Float32[Array, ""]


class State(struct.PyTreeNode):
    """Arrays over jobs are `padded`; the entries past `num_jobs` are expired, at priority 0."""

    num_jobs: int = struct.field(pytree_node=False)
    horizon: int = struct.field(pytree_node=False)
    t: Int32[Array, ""]
    statuses: tallies.StatusSet  # those that some job has
    total_priority: Int32[Array, ""]
    arrival: Int32[Array, " padded_jobs"]
    demands: Demands
    jobs: Jobs
    progress: Float32[Array, " padded_jobs"]
    speed: Float32[Array, " padded_jobs"]  # in the last step
    gpus: Gpus
    workers: Workers
    tally: Tally

    @property
    def done(self) -> Bool[Array, ""]:
        """Every job is settled, as it is at the horizon, beyond which no deadline lies."""
        return tallies.all_settled(self.statuses)


class Draws(struct.PyTreeNode):
    """All the chance in one step, as uniform numbers on [0, 1). An event happens when its draw is low."""

    corruption: Float32[Array, ""]  # the allocation makes its job bad
    forgery: Float32[Array, " padded_jobs"]
    discovery: Float32[Array, " padded_jobs"]
    squat: Float32[Array, " gpus"]
    secondary: Float32[Array, " gpus"]  # the lowest third of the faults are major
    failure: Float32[Array, " gpus"]


class Observation(struct.PyTreeNode):
    """What a scheduler sees of `Trust-v0`.

    Attributes:
        jobs: The jobs that are queued, running or in review.
        gpus: The health and the load of each GPU.
        workers: What is known of each worker.
        time: The step, as a share of `max_steps`.
        masks: The legal actions.
    """

    jobs: JobView
    gpus: GpuView
    workers: WorkerView
    time: Float32[Array, ""]
    masks: Masks

    def entities(self) -> Entities:
        """The observation as tables of features for a network. Their `names` say which row is which."""
        return features.entities(self.jobs, self.gpus, self.workers, self.time, self.masks)
