"""The rules of docs/health.md, a node at a time."""

import collections
import dataclasses
import math

from jaxcluster.envs.health import Defect, Order

SEEN = {
    Order.QUICK_TEST: {Defect.LEMON: 0.1, Defect.SLOW: 0.6, Defect.CORRUPT: 0.1},
    Order.LONG_TEST: {Defect.LEMON: 0.5, Defect.SLOW: 0.9, Defect.CORRUPT: 0.4},
}


@dataclasses.dataclass
class Node:
    defect: int
    strength: float
    stealth: float
    gang: int = -1
    away: int = 0
    left: int = 0
    since_repair: int = 1023
    spoilt: bool = False

    @property
    def speed(self):
        return self.strength if self.defect == Defect.SLOW else 1


def repair_hours(uniform):
    return max(1, math.ceil(50.7 * (-math.log(1 - uniform)) ** (1 / 0.45)))


def pace(uniform):
    return 0.65 + 0.25 * uniform / 0.425 if uniform < 0.425 else 1


class Cluster:
    def __init__(self, state, params):
        self.nodes = [Node(*own) for own in zip(state.nodes.defect, state.strength, state.stealth, strict=True)]
        self.sizes, self.paces, self.params = list(state.gangs.size), list(state.pace), params
        self.spoilt, self.events = [False] * len(self.sizes), collections.Counter()

    def members(self, gang):
        return [place for place, node in enumerate(self.nodes) if node.gang == gang]

    def step(self, orders, draws):
        """The sound work, and what is shown of each node."""
        params, nodes, took = self.params, self.nodes, set()
        orders = [0 if node.away or not 0 <= order <= 4 else order for node, order in zip(nodes, orders, strict=True)]
        for place, (node, order) in enumerate(zip(nodes, orders, strict=True)):
            node.gang = -1 if order else node.gang
            if order >= Order.QUICK_TEST:
                node.away, node.left = order, {2: 1, 3: 4, 4: repair_hours(draws.repair[place])}[order]
        start = int(draws.start * len(nodes))
        for place in [*range(start, len(nodes)), *range(start)]:
            vacant = [gang for gang, size in enumerate(self.sizes) if len(self.members(gang)) < size]
            if vacant and nodes[place].gang < 0 and not nodes[place].away and not orders[place]:
                nodes[place].gang = vacant[0]
                took.add(vacant[0])

        blank = dict.fromkeys(["job_size", "speed", "crashed", "alarm", "test_ended", "test_failed", "repaired"], 0)
        shown, work, named = [dict(blank) for _ in nodes], 0, []
        fillers = [place for place in self.members(-1) if not nodes[place].away]
        for place, node in enumerate(nodes):
            node.spoilt &= place in fillers
        for gang, size in enumerate(self.sizes):
            if len(own := self.members(gang)) < size:
                self.events["idle"] += 1
                continue
            faults, crashed, spoils = self.mishaps(own, draws, True)
            crashed = not faults and (crashed or draws.gang_crash[gang] < size * 0.005 / 24)
            lost = params.checkpoint_hours / 2 * bool(faults or crashed)
            lost += params.restart_hours * bool(gang in took or crashed)
            speed, spoilt = min(nodes[place].speed for place in own), self.spoilt[gang] or spoils
            work += size * speed * max(1 - lost, 0) * (not spoilt)
            alarm = spoilt and draws.gang_alarm[gang] < 1 / params.notice_hours
            self.spoilt[gang], named = spoilt and not alarm, named + faults
            for place in own:
                shown[place] |= {
                    "job_size": size,
                    "speed": speed * self.paces[gang],
                    "crashed": crashed,
                    "alarm": alarm,
                }
            if not spoilt and draws.gang_end[gang] < 1 / params.job_hours:
                self.paces[gang] = pace(draws.pace[gang])
                self.events["end"] += 1
                for place in own:
                    nodes[place].gang = -1
        for place in fillers:
            node, (faults, crashed, spoils) = nodes[place], self.mishaps([place], draws, False)
            spoilt = node.spoilt or spoils
            work += params.filler_value * node.speed * (not (faults or crashed or spoilt))
            alarm = spoilt and draws.outcome[place] < 1 / params.notice_hours
            node.spoilt, named = spoilt and not alarm, named + faults
            shown[place] |= {"job_size": 1, "crashed": crashed, "alarm": alarm}
            self.events["filler alarm"] += alarm

        for place, node in enumerate(nodes):
            self.end_the_hour(node, place in named, shown[place], draws, place)
            self.events.update(name for name, value in shown[place].items() if value)
        return work, shown

    def mishaps(self, places, draws, in_gang):
        named, crashed, spoils = [], False, False
        for place in places:
            node = self.nodes[place]
            relapses = [
                rate for hours, rate in [(24, 0.276), (168, 0.0204), (720, 0.0086)] if node.since_repair < hours
            ]
            fault = (0.0027 * self.params.fault_multiplier + [*relapses, 0.0027][0] - 0.0027) / 24
            if draws.crash[place] < fault * self.params.attribution:
                named.append(place)
            else:
                crashed |= draws.crash[place] < 1 - (1 - fault) * (1 - 0.5 / 24 * (node.defect == Defect.LEMON))
            chance = {Defect.CORRUPT: node.strength, Defect.LIAR: 0.5 / 24 * in_gang}.get(node.defect, 0)
            spoils |= draws.spoil[place] < chance
        return named, crashed, spoils

    def end_the_hour(self, node, is_named, shown, draws, place):
        params, outcome = self.params, draws.outcome[place]
        node.since_repair, node.left = node.since_repair + 1, node.left - 1
        if node.away and not node.left:
            if node.away == Order.REPAIR:
                node.since_repair, shown["repaired"] = 0, True
                node.defect *= not outcome < params.cure_probability
            else:
                seen = node.stealth < SEEN[node.away].get(node.defect, 0)
                shown |= {"test_ended": node.away, "test_failed": seen or outcome < params.false_alarm_probability}
            node.away = 0
        if is_named:
            node.gang, node.away, node.left = -1, Order.REPAIR, repair_hours(draws.repair[place])
            self.events["named"] += 1
        below, severity = 0, draws.severity[place]
        shares = params.lemon_share, params.slow_share, params.corrupt_share, params.liar_share
        for defect, share in enumerate(shares, 1):
            below += share / 24 / params.onset_days
            if not node.defect and draws.onset[place] < below:
                node.defect, node.stealth = defect, draws.stealth[place]
                slow, spoiling = 1 / 3 + severity * (0.9 - 1 / 3), 10 ** (2 * severity - 2) / 24
                node.strength = slow if defect == Defect.SLOW else spoiling
                self.events["onset"] += 1
        shown |= {"gang": node.gang, "away": node.away}
