"""Parameters, state, action and observation of `Fleet-v0`. K types of GPU, J slots, G GPUs, M kinds of job."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from jaxcluster.core.settings import Params, carried, param, probability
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
    real: np.dtype

    @property
    def clock(self) -> np.dtype:
        """The default mode counts whole seconds, and keeps fractions apart."""
        return self.real if self.faithful else np.dtype(np.int32)


class Kinds(struct.PyTreeNode):
    """The throughput table, for this cluster."""

    gang: Any  # int32[M]
    alone: Any  # [M, K], steps a second
    paired: Any  # [K, M, M], the first kind beside the second; None without packing
    reference: Any  # [M], the speed that turns a duration into steps
    choices: Any  # int32[4, M + 1], for each of GANG_SIZES how many kinds the generator draws from, and which


class Trace(struct.PyTreeNode):
    """All [jobs]."""

    time: Any  # as in `Arrival`
    lead: Any
    kind: Any
    steps: Any
    weight: Any


class FleetParams(Params):
    kinds: Kinds = carried()
    failure_probability: float = probability(0.002, "a GPU fails, per GPU and round")
    lie_probability: float = probability(0.1, "a job overstates its speed-up")
    overstatement: float = param(2.0, "a liar multiplies what it gains over its slowest type by this", low=0, high=100)
    unfairness_weight: float = param(0.0, "extra cost of an hour past a job's fair finish", low=0, high=1000)
    round_seconds: int = param(360, "length of a round", low=1, high=86400)


class TraceParams(FleetParams):
    trace: Trace = carried()


class GeneratorParams(FleetParams):
    arrival_gap: float = param(900.0, "mean seconds between arrivals; 0 brings all at once", low=0, high=10**7)
    duration_scale: float = param(0.1, "job lengths, as a multiple of Gavel's", low=1e-4, high=100)
    gang_probability: float = probability(0.3, "a job needs several GPUs")
    priority_probability: float = probability(0.0, "a job has weight 5, not 1")


class Arrival(struct.PyTreeNode):
    """Job `number` arrives `lead` seconds before `time`."""

    number: jax.Array
    time: jax.Array
    lead: jax.Array


class Job(struct.PyTreeNode):
    kind: jax.Array
    steps: jax.Array
    weight: jax.Array
    liar: jax.Array
    shortened: jax.Array  # it was drawn with more than MOST_STEPS


class Status(Packed):
    """[J]"""

    active = Bits()
    new = Bits()  # admitted since the last round
    liar = Bits()
    failures = Bits(3)  # rounds in a row, in the faithful mode
    gang = Bits(15)


class Slots(struct.PyTreeNode):
    """The active jobs; [J] unless noted. A free slot keeps what its last job left there."""

    status: Status
    arrival: Arrival
    order: jax.Array  # int32, the number of active jobs that arrived before it
    kind: jax.Array
    weight: jax.Array
    steps: jax.Array  # int32, left to do
    begun: jax.Array  # the part of the next step that is done
    speeds: jax.Array  # [K, J]
    claims: jax.Array  # [K, J], the speeds that it reports
    pace: jax.Array  # the part of the whole job done in a second on the cluster's mix of types
    claimed_pace: jax.Array  # likewise, by its claims
    fair_seconds: jax.Array  # that it would have run by now with an equal share of the cluster
    prompt_seconds: jax.Array  # the longest JCT that is prompt; no fault, lie or other job moves it
    ledger: jax.Array  # int32[J, 4]


class Round(struct.PyTreeNode):
    """What happened in the last round, by the slots as they then were."""

    ran_on: jax.Array  # int32[J], a type or -1
    partner: jax.Array | None  # int32[J], a slot or -1; None without packing
    credited: jax.Array  # [J], seconds
    credited_by_type: jax.Array  # [K]
    changed: jax.Array  # a job came, left or failed, or the number of working GPUs moved
    stalled: jax.Array  # the clock did not move


class Total(struct.PyTreeNode):
    """A sum that carries its rounding error along (Kahan's method), so float32 serves for millions of terms."""

    value: jax.Array
    excess: jax.Array

    def plus(self, term: jax.Array) -> "Total":
        corrected = term - self.excess
        value = self.value + corrected
        return jax.tree.map(
            lambda new, old: jnp.where(term == 0, old, new), Total(value, value - self.value - corrected), self
        )


class Group(struct.PyTreeNode):
    """Some of the measured jobs that have been scored."""

    jobs: jax.Array  # int32
    on_time: jax.Array  # int32, no later than their fair finish
    prompt: jax.Array  # int32
    seconds: Total  # in the system


class Tally(struct.PyTreeNode):
    """What only the metrics need."""

    everyone: Group
    liars: Group
    prioritized: Group
    fairness: Total
    worst_fairness: jax.Array
    longest: jax.Array  # the longest 1% of the completion times, up to LONGEST_KEPT, in falling order
    finished: jax.Array  # int32, of the measured jobs
    dropped: jax.Array  # likewise
    delayed: jax.Array  # int32, jobs that found no slot
    shortened: jax.Array  # int32, of the jobs that have had a slot
    busy: Total  # [K], GPU-seconds
    makespan: jax.Array


class State(struct.PyTreeNode):
    layout: Layout = struct.field(pytree_node=False)
    seed: jax.Array  # uint32[2]; with a job's number it fixes the job, whatever the policy does
    t: jax.Array  # int32, rounds
    time: jax.Array
    last_work: jax.Array  # when the last round in which something ran ended
    coming: Arrival  # the first job that has not arrived
    waiting: Arrival  # the first job that has had no slot
    active: jax.Array  # int32, slots in use
    slots: Slots
    health: Health  # [G]
    up: jax.Array  # int32[K]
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
    """`Observation.action` builds one. A field that the mode does not use is None."""

    priority: Any  # float32[K, J]; the highest is served first
    eligible: Any  # bool[K, J]
    pair_priority: Any = None  # float32[K, J, J], read above the diagonal
    pair_eligible: Any = None  # bool[K, J, J]
    type_order: Any = None  # int32[K], in the faithful mode
    hold: Any = None  # bool[J], likewise: if selected, it takes its GPUs and does not run


class JobView(struct.PyTreeNode):
    """[J] unless noted. A free slot shows 0, or -1 for what is an index."""

    active: jax.Array
    new: jax.Array
    number: jax.Array
    order: jax.Array
    gang: jax.Array
    weight: jax.Array
    steps: jax.Array
    age: jax.Array
    fair_progress: jax.Array
    throughputs: jax.Array  # [K, J]
    pair_throughputs: jax.Array | None  # [K, J, J]
    ran_on: jax.Array
    partner: jax.Array | None
    credited: jax.Array
    ledger: jax.Array  # [J, 4]


class GpuView(struct.PyTreeNode):
    """All [K]."""

    total: jax.Array
    up: jax.Array
    credited: jax.Array


class Observation(struct.PyTreeNode):
    faithful: bool = struct.field(pytree_node=False)
    jobs: JobView
    gpus: GpuView
    time: jax.Array
    round_seconds: jax.Array
    waiting: jax.Array
    upcoming: jax.Array
    changed: jax.Array
    stalled: jax.Array

    @property
    def runnable(self) -> jax.Array:
        """bool[K, J]: the job could run on the type in this round, if it were served first."""
        return (self.jobs.throughputs > 0) & (self.jobs.gang <= self.gpus.up[:, None])

    def action(self, priority: ArrayLike, eligible: ArrayLike = True, pair_priority: ArrayLike | None = None) -> Action:
        """The action with these priorities, broadcast to [K, J], in the form that this mode needs.

        Pairs are eligible if they are given priorities. Types are filled fastest first, and no job holds GPUs.
        """
        types, slots = shape = self.jobs.throughputs.shape
        action = Action(_filled(priority, shape, np.float32), _filled(eligible, shape, np.bool_))
        if self.jobs.pair_throughputs is not None:
            action = action.replace(
                pair_priority=_filled(0 if pair_priority is None else pair_priority, (*shape, slots), np.float32),
                pair_eligible=_filled(pair_priority is not None, (*shape, slots), np.bool_),
            )
        if self.faithful:
            action = action.replace(type_order=jnp.arange(types, dtype=jnp.int32)[::-1], hold=jnp.zeros(slots, bool))
        return action


def _filled(value: ArrayLike, shape: tuple[int, ...], dtype: Any) -> jax.Array:
    return jnp.broadcast_to(jnp.asarray(value, dtype), shape)
