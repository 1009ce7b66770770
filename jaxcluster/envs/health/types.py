"""The parameters, the state and the observation of `Health-v0`."""

import enum

from flax import struct
from jaxtyping import Array, Bool, Float32, Int32

from jaxcluster.core.settings import Params, param, probability
from jaxcluster.dynamics.packed import Bits, Packed

MOST_NODES, MOST_GANGS = 2**16, 1023
LONG_AGO = 1023  # hours, at which the clocks of a node stop
LONGEST_AWAY = 2**16 - 1


class Order(enum.IntEnum):
    """What a node is told to do. An action has one for each node."""

    SERVE = 0
    SIDELINE = 1
    QUICK_TEST = 2
    LONG_TEST = 3
    REPAIR = 4


class Defect(enum.IntEnum):
    """What is wrong with a node. Only a privileged policy can see it."""

    NONE = 0
    LEMON = 1
    SLOW = 2
    CORRUPT = 3
    LIAR = 4


class HealthParams(Params):
    """The traced parameters of `Health-v0`."""

    lemon_share: float = probability(0.015, "nodes that crash their jobs")
    slow_share: float = probability(0.005, "nodes that slow their jobs down")
    corrupt_share: float = probability(0.008, "nodes that spoil their jobs' results")
    liar_share: float = probability(0.002, "nodes that spoil gangs, and pass every test")
    fault_multiplier: float = param(1.0, "the rate of node faults, over a real cluster's", low=0, high=10_000)
    onset_days: float = param(60.0, "in this time, as many defects appear as there were at first", low=0.05)
    attribution: float = probability(0.5, "a fault names its node")
    cure_probability: float = probability(0.7, "a repair removes the defect")
    false_alarm_probability: float = probability(0.002, "a test fails a node that it should pass")
    restart_hours: float = param(0.25, "lost when a gang starts again", low=0, high=1)
    checkpoint_hours: float = param(1.0, "between two checkpoints; a crash loses half of it", low=0, high=2)
    notice_hours: float = param(24.0, "mean time until a spoilt job raises an alarm", low=1)
    job_hours: float = param(72.0, "mean life of a gang's job", low=1)
    filler_value: float = probability(0.5, "worth of an hour of filler, beside one in a gang")
    extra_spares: int = param(0, "nodes that the gangs give up, or gain if negative", low=-MOST_NODES, high=MOST_NODES)


class Nodes(Packed):
    """What each node is doing, and what is hidden in it."""

    slot = Bits(10)  # its gang plus 1, or 0
    away = Bits(3)  # the order that it is carrying out, if that is a test or a repair
    defect = Bits(3)
    found = Bits()  # it has been sent for repair since its defect began
    spoilt = Bits()  # its filler is


class Clocks(Packed):
    """The hours since each last ended, up to `LONG_AGO`."""

    test = Bits(10)
    long_test = Bits(10)
    repair = Bits(10)


class LastHour(Packed):
    """What was seen of each node. A crash and an alarm here are a filler's."""

    slot = Bits(10)  # of the running gang that it worked in
    filler = Bits()
    crashed = Bits()
    alarm = Bits()
    test = Bits(2)  # the order for the test that ended
    failed = Bits()
    repaired = Bits()


class GangView(struct.PyTreeNode):
    """The slots for large jobs, after the last hour.

    Attributes:
        size: The nodes that each needs.
        speed: Its slowest node's speed times its job's own pace, or 0 if it did not run.
        crashed: It crashed, and no node was named.
        alarm: Its results were found to be spoilt.
        ended: Its job ended, and its nodes are free.
        full: It lacks no node, so it goes on without a restart if all of them serve.
    """

    size: Int32[Array, " gangs"]
    speed: Float32[Array, " gangs"]
    crashed: Bool[Array, " gangs"]
    alarm: Bool[Array, " gangs"]
    ended: Bool[Array, " gangs"]
    full: Bool[Array, " gangs"]


class NodeView(struct.PyTreeNode):
    """The nodes, after the last hour.

    Attributes:
        gang: The gang that it is in now, or -1.
        away: The `Order` of the test or the repair that it is in now, or 0. Orders to such a node are ignored.
        last_gang: The running gang that it worked in, or -1.
        job_size: The size of the job that it worked in: 1 for filler, and 0 for none.
        speed: The speed of that gang, or 0.
        crashed: That job crashed, and no node was named.
        alarm: That job was found to be spoilt.
        test_ended: The `Order` of the test that ended, or 0.
        test_failed: It failed that test.
        repaired: Its repair ended.
        hours_since_test: Since any test of it ended, up to 1,023.
        hours_since_long_test: The same of a long test.
        hours_since_repair: The same of a repair.
    """

    gang: Int32[Array, " nodes"]
    away: Int32[Array, " nodes"]
    last_gang: Int32[Array, " nodes"]
    job_size: Int32[Array, " nodes"]
    speed: Float32[Array, " nodes"]
    crashed: Bool[Array, " nodes"]
    alarm: Bool[Array, " nodes"]
    test_ended: Int32[Array, " nodes"]
    test_failed: Bool[Array, " nodes"]
    repaired: Bool[Array, " nodes"]
    hours_since_test: Int32[Array, " nodes"]
    hours_since_long_test: Int32[Array, " nodes"]
    hours_since_repair: Int32[Array, " nodes"]


class Observation(struct.PyTreeNode):
    """What the operator of `Health-v0` sees.

    Attributes:
        nodes: Each node.
        gangs: Each gang.
        hour: The hours that have passed.
    """

    nodes: NodeView
    gangs: GangView
    hour: Int32[Array, ""]


class Tally(enum.IntEnum):
    """The places of an episode's sums. Those up to `IDLING` are node-hours, and account for all of them."""

    WORK = 0
    CRASHES = 1
    SLOWNESS = 2
    CORRUPTION = 3
    TESTS = 4
    REPAIRS = 5
    IDLING = 6
    GANG_HOURS = 7  # node-hours in gangs that ran
    DEFECTS = 8
    HIDDEN_HOURS = 9  # of defects that had not been sent for repair
    SOUND_REPAIRS = 10


class State(struct.PyTreeNode):
    t: Int32[Array, ""]
    nodes: Nodes
    clocks: Clocks
    last: LastHour
    hours_away: Int32[Array, " nodes"]  # that are left
    strength: Float32[Array, " nodes"]  # of its defect: a speed if it is slow, and otherwise a chance in an hour
    stealth: Float32[Array, " nodes"]
    gangs: GangView
    pace: Float32[Array, " gangs"]
    spoilt: Bool[Array, " gangs"]
    tally: Float32[Array, " sums"]


class Draws(struct.PyTreeNode):
    """All the luck of one hour, as uniform numbers."""

    start: Float32[Array, ""]  # of the search for free nodes
    crash: Float32[Array, " nodes"]
    spoil: Float32[Array, " nodes"]
    outcome: Float32[Array, " nodes"]  # a filler's alarm, a test's false alarm or a repair's cure
    repair: Float32[Array, " nodes"]
    onset: Float32[Array, " nodes"]
    severity: Float32[Array, " nodes"]
    stealth: Float32[Array, " nodes"]
    gang_crash: Float32[Array, " gangs"]
    gang_alarm: Float32[Array, " gangs"]
    gang_end: Float32[Array, " gangs"]
    pace: Float32[Array, " gangs"]
