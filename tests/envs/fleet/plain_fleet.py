"""The default mode's rules in plain Python and float64, with absolute times and no slots to pack."""

import dataclasses
import math

import numpy as np


@dataclasses.dataclass
class Job:
    number: int
    kind: int
    left: float
    arrival: float
    fair_seconds: float  # alone, on the cluster's mix of types
    fair_progress: float = 0


class PlainFleet:
    def __init__(self, table, trace, gpus, slots, length):
        self.table, self.gpus, self.length = table, gpus, length
        mix = np.array(gpus) / sum(gpus) @ table.alone
        kinds = [table.model.tolist().index(name) for name in trace.model]
        self.future = [
            Job(number, kind, float(steps), submit - trace.submit[0], steps / mix[kind])
            for number, (kind, steps, submit) in enumerate(zip(kinds, trace.steps, trace.submit, strict=True))
        ]
        self.slots, self.waiting, self.delayed = [None] * slots, [], set()
        self.time = self.makespan = self.overdue = 0
        self.jct, self.fairness, self.busy = {}, {}, np.zeros(len(gpus))
        self.admit(gpus)

    def fair_rate(self, job, up):
        present = len(self.waiting) + sum(other is not None for other in self.slots)
        return min(1, sum(up) / (present * self.table.size[job.kind])) / job.fair_seconds

    def admit(self, up):
        while self.future and self.future[0].arrival <= self.time:
            self.waiting.append(self.future.pop(0))
        while self.waiting and None in self.slots:
            job = self.slots[self.slots.index(None)] = self.waiting.pop(0)
            job.fair_progress = self.fair_rate(job, up) * (self.time - job.arrival)
        self.delayed |= {job.number for job in self.waiting}

    def speeds(self, k, members):
        kinds = [self.slots[slot].kind for slot in members]
        if len(kinds) == 1:
            return [self.table.alone[k, kinds[0]]]
        equal = self.table.size[kinds[0]] == self.table.size[kinds[1]]
        return [equal * self.table.paired[k, own, other] for own, other in (kinds, kinds[::-1])]

    def select(self, action, up):
        used = [slot for slot, job in enumerate(self.slots) if job]
        asks = [(action.priority[k, i], k, (i,)) for k in range(len(up)) for i in used if action.eligible[k, i]]
        if action.pair_priority is not None:
            pairs = [(k, i, j) for k in range(len(up)) for i in used for j in used if i < j]
            asks += [(action.pair_priority[at], at[0], at[1:]) for at in pairs if action.pair_eligible[at]]
        asks.sort(key=lambda ask: (-ask[0], min(self.slots[i].number for i in ask[2]), -ask[1], len(ask[2]), ask[2]))
        free, taken = list(up), set()
        for _, k, members in asks:
            gang = self.table.size[self.slots[members[0]].kind]
            if gang <= free[k] and taken.isdisjoint(members) and min(self.speeds(k, members)) > 0:
                free[k] -= gang
                taken.update(members)
                yield k, members, gang

    def round(self, action, up, next_up):
        """Each slot's type, or -1."""
        ran_on, ends = [-1] * len(self.slots), {}
        for k, members, gang in list(self.select(action, up)):
            needs = [self.slots[i].left / speed for i, speed in zip(members, self.speeds(k, members), strict=True)]
            self.busy[k] += gang * min(max(needs), self.length)
            for slot, speed, need in zip(members, self.speeds(k, members), needs, strict=True):
                ran_on[slot] = k
                self.slots[slot].left -= speed * self.length
                if need <= self.length:
                    ends[slot] = need
        for slot, job in enumerate(self.slots):
            if job:
                rate, stay = self.fair_rate(job, up), ends.get(slot, self.length)
                job.fair_progress += rate * stay
                self.overdue += (
                    min(stay, max(job.fair_progress - 1, 0) / rate) if rate else stay * (job.fair_progress > 1)
                )
        for slot, seconds in ends.items():
            job, self.slots[slot] = self.slots[slot], None
            self.jct[job.number], self.fairness[job.number] = self.time + seconds - job.arrival, job.fair_progress
            self.makespan = max(self.makespan, self.time + seconds)
        self.time += self.length
        if self.future and not self.waiting and not any(self.slots):
            self.time = max(self.time, math.ceil(self.future[0].arrival))
        self.admit(next_up)
        return ran_on
