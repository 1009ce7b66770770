"""What the operator sees of a state."""

from jaxcluster.core.spaces import Tree, bool_box, float_box, int_box
from jaxcluster.envs.health.gangs import of_own
from jaxcluster.envs.health.types import LONG_AGO, GangView, NodeView, Observation, Order, State


def observe(state: State) -> Observation:
    gangs, last, clocks = state.gangs, state.last, state.clocks
    worked_in = last.slot - 1
    nodes = NodeView(
        gang=state.nodes.slot - 1,
        away=state.nodes.away,
        last_gang=worked_in,
        job_size=of_own(gangs.size, worked_in) + last.filler,
        speed=of_own(gangs.speed, worked_in),
        crashed=of_own(gangs.crashed, worked_in, False) | last.crashed,
        alarm=of_own(gangs.alarm, worked_in, False) | last.alarm,
        test_ended=last.test,
        test_failed=last.failed,
        repaired=last.repaired,
        hours_since_test=clocks.test,
        hours_since_long_test=clocks.long_test,
        hours_since_repair=clocks.repair,
    )
    return Observation(nodes, gangs, state.t)


def space(nodes: int, gangs: int, largest: int, max_steps: int) -> Tree:
    gang, flag, clock = int_box(-1, gangs - 1, nodes), bool_box(nodes), int_box(0, LONG_AGO, nodes)
    of_nodes = NodeView(
        gang=gang,
        away=int_box(0, Order.REPAIR, nodes),
        last_gang=gang,
        job_size=int_box(0, largest, nodes),
        speed=float_box(0, 1, nodes),
        crashed=flag,
        alarm=flag,
        test_ended=int_box(0, Order.LONG_TEST, nodes),
        test_failed=flag,
        repaired=flag,
        hours_since_test=clock,
        hours_since_long_test=clock,
        hours_since_repair=clock,
    )
    of_gangs = GangView(int_box(0, largest, gangs), float_box(0, 1, gangs), *[bool_box(gangs)] * 4)
    return Tree(Observation(of_nodes, of_gangs, int_box(0, max_steps)))
