"""Parameters, state, action and observation of `Fleet-v0`.

Shapes count `types` of GPU, `slots` for active jobs, and `kinds` of job. A `Float` has the environment's `dtype`. A
`Real` is a time on the clock: whole seconds in int32, or float64 in the faithful mode.
"""

import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Bool, Float, Float32, Int32, Real, UInt32

from jaxcluster.core.errors import checking_shapes
from jaxcluster.core.settings import Params, carried, param, probability
from jaxcluster.dynamics.arrays import AnyArray
from jaxcluster.dynamics.faults import Health
from jaxcluster.dynamics.packed import Bits, Packed

HOUR = 3600
HORIZON = 2**30  # seconds, 34 years: an int32 clock can pass it by a round or a gap without wrapping
MOST_STEPS = 2**31 - 256  # of one job; float32 holds this number too
MOST_TYPES, MOST_SLOTS, MOST_PAIRED_SLOTS, MOST_GPUS = 32, 8192, 256, 2**15 - 1
GANG_SIZES = (1, 2, 4, 8)  # that the generator draws
LONGEST_KEPT = 128
PROMPT_SLOWDOWN = 1.25  # a prompt job takes at most this times its best time alone, and one round more


@dataclasses.dataclass(frozen=True)
class Layout:
    """The static facts that the rules need."""

    gpus: tuple[int, ...]  # of each type, slowest first
    slots: int
    jobs: int
    measured: range  # the jobs that the metrics cover, and that the episode waits for
    max_steps: int
    faithful: bool
    packing: bool
    dtype: np.dtype  # of speeds and times

    @property
    def clock(self) -> np.dtype:
        """The default mode counts whole seconds, and keeps fractions apart."""
        return self.dtype if self.faithful else np.dtype(np.int32)


class Kinds(struct.PyTreeNode):
    """The throughput table, for this cluster."""

    gang: Int32[AnyArray, " kinds"]
    alone: Float[AnyArray, "kinds types"]  # steps a second
    paired: Float[AnyArray, "types kinds kinds"] | None  # the first kind beside the second; None without packing
    reference: Float[AnyArray, " kinds"]  # the speed that turns a duration into steps
    choices: Int32[AnyArray, "4 kinds+1"]  # for each of GANG_SIZES how many kinds the generator draws from, and which


class Trace(struct.PyTreeNode):
    """The jobs of a trace, in order of arrival."""

    time: Real[AnyArray, " jobs"]  # as in `Arrival`
    lead: Float[AnyArray, " jobs"]
    kind: Int32[AnyArray, " jobs"]
    steps: Int32[AnyArray, " jobs"]
    weight: Float[AnyArray, " jobs"]


class FleetParams(Params):
    """The traced parameters of `Fleet-v0`. They carry tables, so start from the environment's `default_params`.

    Attributes:
        kinds: The throughput table.
        failure_probability: The chance, per GPU and round, of a failure.
        lie_probability: The chance that a job misstates its speeds.
        overstatement: A liar multiplies what it gains over its slowest type by this.
        unfairness_weight: The extra cost of an hour past a job's fair finish.
        round_seconds: The length of a round.
    """

    kinds: Kinds = carried()
    failure_probability: float = probability(0.002, "a GPU fails, per GPU and round")
    lie_probability: float = probability(0.1, "a job overstates its speed-up")
    overstatement: float = param(2.0, "a liar multiplies what it gains over its slowest type by this", low=0, high=100)
    unfairness_weight: float = param(0.0, "extra cost of an hour past a job's fair finish", low=0, high=1000)
    round_seconds: int = param(360, "length of a round", low=1, high=86400)


class TraceParams(FleetParams):
    """`FleetParams` for an environment that plays a trace.

    Attributes:
        trace: The trace's jobs.
    """

    trace: Trace = carried()


class GeneratorParams(FleetParams):
    """`FleetParams` for an environment that generates its jobs.

    Attributes:
        arrival_gap: The mean seconds between arrivals. At 0 all jobs come at once.
        duration_scale: The lengths of jobs, as a multiple of Gavel's.
        gang_probability: The chance that a job needs several GPUs.
        priority_probability: The chance that a job has weight 5, not 1.
    """

    arrival_gap: float = param(900.0, "mean seconds between arrivals; 0 brings all at once", low=0, high=10**7)
    duration_scale: float = param(0.1, "job lengths, as a multiple of Gavel's", low=1e-4, high=100)
    gang_probability: float = probability(0.3, "a job needs several GPUs")
    priority_probability: float = probability(0.0, "a job has weight 5, not 1")


class Arrival(struct.PyTreeNode):
    """Job `number` arrives `lead` seconds before `time`."""

    number: Int32[Array, " *slots"]
    time: Real[Array, " *slots"]
    lead: Float[Array, " *slots"]


class Job(struct.PyTreeNode):
    kind: Int32[Array, ""]
    steps: Int32[Array, ""]
    weight: Float[Array, ""]
    liar: Bool[Array, ""]
    shortened: Bool[Array, ""]  # it was drawn with more than MOST_STEPS


class Status(Packed):
    """The flags and small counts of each slot's job. [slots]"""

    active = Bits()
    new = Bits()  # admitted since the last round
    liar = Bits()
    failures = Bits(3)  # rounds in a row, in the faithful mode
    gang = Bits(15)


class Slots(struct.PyTreeNode):
    """The active jobs. A free slot keeps what its last job left there."""

    status: Status
    arrival: Arrival
    order: Int32[Array, " slots"]  # the number of active jobs that arrived before it
    kind: Int32[Array, " slots"]
    weight: Float[Array, " slots"]
    steps: Int32[Array, " slots"]  # left to do
    begun: Float[Array, " slots"]  # the part of the next step that is done
    speeds: Float[Array, "types slots"]
    claims: Float[Array, "types slots"]  # the speeds that it reports
    pace: Float[Array, " slots"]  # the part of the whole job done in a second on the cluster's mix of types
    claimed_pace: Float[Array, " slots"]  # likewise, by its claims
    fair_seconds: Float[Array, " slots"]  # that it would have run by now with an equal share of the cluster
    prompt_seconds: Float[Array, " slots"]  # the longest JCT that is prompt; no fault, lie or other job moves it
    ledger: Int32[Array, "slots 4"]


class Round(struct.PyTreeNode):
    """What happened in the last round, by the slots as they then were."""

    ran_on: Int32[Array, " slots"]  # a type or -1
    partner: Int32[Array, " slots"] | None  # a slot or -1; None without packing
    credited: Float[Array, " slots"]  # seconds
    credited_by_type: Float[Array, " types"]
    changed: Bool[Array, ""]  # a job came, left or failed, or the number of working GPUs moved
    stalled: Bool[Array, ""]  # the clock did not move


class Total(struct.PyTreeNode):
    """A sum that carries its rounding error along (Kahan's method), so float32 serves for millions of terms."""

    value: Float[Array, " *types"]
    excess: Float[Array, " *types"]

    def plus(self, term: jax.Array) -> "Total":
        corrected = term - self.excess
        value = self.value + corrected
        return jax.tree.map(
            lambda new, old: jnp.where(term == 0, old, new), Total(value, value - self.value - corrected), self
        )


class Group(struct.PyTreeNode):
    """Some of the measured jobs that have been scored."""

    jobs: Int32[Array, ""]
    on_time: Int32[Array, ""]  # no later than their fair finish
    prompt: Int32[Array, ""]
    seconds: Total  # in the system


class Tally(struct.PyTreeNode):
    """What only the metrics need."""

    everyone: Group
    liars: Group
    prioritized: Group
    fairness: Total
    worst_fairness: Float[Array, ""]
    longest: Float[Array, " kept"]  # the longest 1% of the completion times, up to LONGEST_KEPT, in falling order
    finished: Int32[Array, ""]  # of the measured jobs
    dropped: Int32[Array, ""]  # likewise
    delayed: Int32[Array, ""]  # jobs that found no slot
    shortened: Int32[Array, ""]  # of the jobs that have had a slot
    busy: Total  # GPU-seconds, by type
    makespan: Float[Array, ""]


class State(struct.PyTreeNode):
    layout: Layout = struct.field(pytree_node=False)
    seed: UInt32[Array, "2"]  # with a job's number it fixes the job, whatever the policy does
    t: Int32[Array, ""]  # rounds
    time: Real[Array, ""]
    last_work: Real[Array, ""]  # when the last round in which something ran ended
    coming: Arrival  # the first job that has not arrived
    waiting: Arrival  # the first job that has had no slot
    active: Int32[Array, ""]  # slots in use
    slots: Slots
    health: Health  # [gpus]
    up: Int32[Array, " types"]
    last: Round
    tally: Tally

    @property
    def terminated(self) -> jax.Array:
        return self.tally.finished + self.tally.dropped == len(self.layout.measured)

    @property
    def out_of_time(self) -> jax.Array:
        return (self.t >= self.layout.max_steps) | (False if self.layout.faithful else self.time >= HORIZON)

    @property
    def done(self) -> jax.Array:
        return self.terminated | self.out_of_time


class Action(struct.PyTreeNode):
    """A ranking of the jobs on each type of GPU. `Observation.action` builds one.

    A field that the environment's options do not call for is None.

    Attributes:
        priority: The highest is served first, and NaN last.
        eligible: Whether the job may be given that type at all.
        pair_priority: With `packing`, the priority of two jobs together. It is read above the diagonal.
        pair_eligible: With `packing`, whether the two may share GPUs of that type.
        type_order: In the faithful mode, the order in which the types are filled.
        hold: In the faithful mode, whether the job, if it is selected, takes its GPUs without running.
    """

    priority: Float32[Array, "types slots"]
    eligible: Bool[Array, "types slots"]
    pair_priority: Float32[Array, "types slots slots"] | None = None
    pair_eligible: Bool[Array, "types slots slots"] | None = None
    type_order: Int32[Array, " types"] | None = None
    hold: Bool[Array, " slots"] | None = None


class JobView(struct.PyTreeNode):
    """The active jobs of an observation. A free slot shows 0, or -1 in a field that is an index.

    Attributes:
        active: Whether the slot has a job.
        new: Whether the job has come since the last round.
        number: Its place in the order of arrival.
        order: The same, among the active jobs alone.
        gang: The GPUs that it needs at once, all of one type.
        weight: Its weight in a fair allocation.
        steps: The training steps that it has left.
        age: The seconds since it arrived.
        fair_progress: The part of it that an equal share of the cluster would have done, at the speeds it claims.
        throughputs: The steps a second that it claims to make on each type.
        pair_throughputs: With `packing`, the same beside each other job, or 0 if the two cannot pair.
        ran_on: The type that it ran on in the last round, or -1.
        partner: With `packing`, the slot of the job that it shared GPUs with in that round, or -1.
        credited: The seconds that it ran in that round. Both members of a pair show the longer time.
        ledger: Its rounds so far, by `LedgerColumn`. A round is bad if the job's speed was not what it claimed, and its
            stakes are high on the job's fastest type.
    """

    active: Bool[Array, " slots"]
    new: Bool[Array, " slots"]
    number: Int32[Array, " slots"]
    order: Int32[Array, " slots"]
    gang: Int32[Array, " slots"]
    weight: Float[Array, " slots"]
    steps: Int32[Array, " slots"]
    age: Float[Array, " slots"]
    fair_progress: Float[Array, " slots"]
    throughputs: Float[Array, "types slots"]
    pair_throughputs: Float[Array, "types slots slots"] | None
    ran_on: Int32[Array, " slots"]
    partner: Int32[Array, " slots"] | None
    credited: Float[Array, " slots"]
    ledger: Int32[Array, "slots 4"]


class GpuView(struct.PyTreeNode):
    """The types of GPU in an observation, slowest first.

    Attributes:
        total: The number of GPUs.
        up: The number that work.
        credited: The seconds credited to jobs in the last round, including jobs that have since left.
    """

    total: Int32[Array, " types"]
    up: Int32[Array, " types"]
    credited: Float[Array, " types"]


class Observation(struct.PyTreeNode):
    """What a scheduler sees of `Fleet-v0`.

    Attributes:
        faithful: The environment's option of that name. It is static.
        jobs: Arrays with an entry for each slot.
        gpus: Arrays with an entry for each type of GPU.
        time: The clock, in seconds.
        round_seconds: The length of a round.
        waiting: The jobs that have arrived and have no slot yet.
        upcoming: The jobs that are yet to arrive.
        changed: Whether, in the last round, a job came or left, a gang failed or the number of working GPUs moved.
        stalled: Whether the clock stood still in the last round, which happens only in the faithful mode.
    """

    faithful: bool = struct.field(pytree_node=False)
    jobs: JobView
    gpus: GpuView
    time: Real[Array, ""]
    round_seconds: Int32[Array, ""]
    waiting: Int32[Array, ""]
    upcoming: Int32[Array, ""]
    changed: Bool[Array, ""]
    stalled: Bool[Array, ""]

    @property
    def runnable(self) -> Bool[Array, "types slots"]:
        """Whether the job could run on the type in this round, if it were served first."""
        return (self.jobs.throughputs > 0) & (self.jobs.gang <= self.gpus.up[:, None])

    def action(self, priority: ArrayLike, eligible: ArrayLike = True, pair_priority: ArrayLike | None = None) -> Action:
        """Builds an action, in the form that the environment's options call for.

        In the faithful mode the types are filled fastest first, and no job holds GPUs without running.

        Args:
            priority: Broadcast to [types, slots]. The highest is served first.
            eligible: Broadcast to [types, slots]. A job is given no type for which this is false.
            pair_priority: With `packing`, broadcast to [types, slots, slots]. If it is None, no jobs are paired.

        Returns:
            The action, for `step`.

        Raises:
            UsageError: An argument does not broadcast to its shape.
        """
        types, slots = shape = self.jobs.throughputs.shape
        action = Action(
            _filled("priority", priority, shape, np.float32), _filled("eligible", eligible, shape, np.bool_)
        )
        if self.jobs.pair_throughputs is not None:
            action = action.replace(
                pair_priority=_filled(
                    "pair_priority", 0 if pair_priority is None else pair_priority, (*shape, slots), np.float32
                ),
                pair_eligible=_filled("pair_eligible", pair_priority is not None, (*shape, slots), np.bool_),
            )
        if self.faithful:
            action = action.replace(type_order=jnp.arange(types, dtype=jnp.int32)[::-1], hold=jnp.zeros(slots, bool))
        return action


def _filled(name: str, value: ArrayLike, shape: tuple[int, ...], dtype: DTypeLike) -> jax.Array:
    array = jnp.asarray(value, dtype)
    with checking_shapes(f"{name} must broadcast to {list(shape)}, with the types of GPU first and then the slots"):
        chex.assert_is_broadcastable(array.shape, shape)
    return jnp.broadcast_to(array, shape)
