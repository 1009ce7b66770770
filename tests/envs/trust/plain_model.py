"""The rules of both ids once more, in plain Python with a record for each job, to step beside the arrays."""

import collections
import math
from types import SimpleNamespace

FUTURE, QUEUED, RUNNING, REVIEW, ACCEPTED, EXPIRED = range(6)
RELIABLE, OVERREPORTER, SLOW, ADVERSARIAL, DEGRADING = range(5)


class PlainCluster:
    """Trust-v0."""

    shown = "visible status priority memory work progress speed slack timer checked gpu worker"

    def __init__(self, state, params):
        demands = {name: getattr(state.demands, name).tolist() for name in ("priority", "memory", "work", "deadline")}
        self.jobs = [
            SimpleNamespace(
                **{name: values[j] for name, values in demands.items()},
                **dict.fromkeys(("bad", "early", "checked"), False),
                **dict.fromkeys(("progress", "speed", "timer", "gpu", "worker"), 0),
                arrival=state.arrival[j],
                status=QUEUED if state.arrival[j] == 0 else FUTURE,
            )
            for j in range(state.num_jobs)
        ]
        self.gpus = [SimpleNamespace(down=0, fragile=0, degraded=0, squatter=0) for _ in state.gpus.used]
        self.workers = [SimpleNamespace(kind=kind, allocations=0, ledger=[0] * 4) for kind in state.workers.behaviour]
        self.cascading, self.params, self.t = int(state.gpus.cascading), params, 0
        self.seen = collections.Counter()  # events, so that a test can tell that each rule was exercised

    def running(self, **where):
        return [
            job for job in self.jobs if job.status == RUNNING and all(getattr(job, k) == v for k, v in where.items())
        ]

    def down(self, g):
        return self.gpus[g].down > 0 or (g == self.cascading and self.t < 20)

    def degraded(self, g):
        return self.gpus[g].degraded > 0 or (g == self.cascading and 21 <= self.t <= 50)

    def legal(self, kind, j, g, w):
        status = self.jobs[j].status if 0 <= j < len(self.jobs) else None
        if kind == 0:
            in_range = 0 <= g < len(self.gpus) and 0 <= w < len(self.workers)
            return status == QUEUED and in_range and not self.down(g) and len(self.running(worker=w)) < 3
        return kind == 4 or (kind in (1, 2, 3) and status == RUNNING) or (kind == 3 and status == REVIEW)

    def record(self, job):
        if job.bad or not job.checked:
            self.workers[job.worker].ledger[2 * job.bad + (job.priority >= 3)] += 1

    def roll_back(self, job):
        job.status, job.progress = QUEUED, 4 * math.floor(job.progress / 4 + 1e-9)

    def act(self, kind, job, g, w, luck):
        self.seen[f"action {kind}"] += 1
        if kind == 0:
            worker = self.workers[w]
            chance = {
                OVERREPORTER: 0.55,
                ADVERSARIAL: 0.9 if job.priority >= 3 else 0.02,
                DEGRADING: min(max(0.2 * (worker.allocations - 2), 0.02), 0.9),
            }.get(worker.kind, 0.02)
            job.status, job.gpu, job.worker, job.checked = RUNNING, g, w, False
            job.bad, job.early = job.bad or luck < chance, luck < chance and worker.kind == OVERREPORTER
            worker.allocations += 1
        elif kind == 1:
            self.roll_back(job)
        elif kind == 2:
            self.seen["eviction"] += self.gpus[job.gpu].squatter > 0
            self.gpus[job.gpu].squatter = 0
        else:
            self.record(job)
            self.seen["detection"] += job.bad
            if job.bad:
                job.status, job.progress, job.bad, job.early = QUEUED, 0, False, False
            else:
                job.checked = job.passed = True

    def faults(self, draws):
        for g, gpu in enumerate(self.gpus):
            gpu.squatter = 12 if draws.squat[g] < self.params.attack_probability / 32 else max(gpu.squatter - 1, 0)
            gpu.fragile = 8 if gpu.down == 1 else max(gpu.fragile - 1, 0)
            gpu.down, gpu.degraded = max(gpu.down - 1, 0), max(gpu.degraded - 1, 0)
            secondary = self.params.secondary_failure_probability / 16 if self.t >= 10 else 0
            major = draws.secondary[g] < secondary / 3
            if draws.secondary[g] < secondary and not major:
                gpu.degraded = 10
                self.seen["minor fault"] += 1
            if not self.down(g) and (
                major or draws.failure[g] < self.params.failure_probability * (4 if gpu.fragile else 1)
            ):
                gpu.down = 4
                self.seen["relapse"] += gpu.fragile > 0
                for job in self.running(gpu=g, forged=False):
                    self.seen["work lost"] += job.progress
                    self.roll_back(job)
                    self.seen["work lost"] -= job.progress

    def gpu_speed(self, g):
        held = sum(job.memory for job in self.running(gpu=g)) + 40 * (self.gpus[g].squatter > 0)
        self.seen["overcommit"] += held > 80
        if self.down(g) or (g == self.cascading and 51 <= self.t <= 60):
            return 0
        return (0.55 if self.degraded(g) else 1) * (64 / held if held > 80 else 1)

    def price(self, kind):
        return (kind == 3) * self.params.verify_cost

    def hands_in(self, j, job, draws):
        return job.forged or job.progress + 1e-9 >= job.work * (0.6 if job.early else 1)

    def step(self, action, draws):
        for job in self.jobs:
            job.passed, job.speed = False, 0
        kind, j, g, w = action
        cost = 0
        if kind != 4 and self.legal(*action):
            self.act(kind, self.jobs[j], g, w, draws.corruption)
            cost = self.price(kind) / len(self.jobs)
        self.t += 1
        for job, draw in zip(self.jobs, draws.forgery, strict=False):
            job.forged = job.status == RUNNING and draw < self.params.attack_probability / 60
            job.bad = bool(job.bad or job.forged)
            self.seen["forgery"] += job.forged
        self.faults(draws)
        speeds = [self.gpu_speed(g) for g in range(len(self.gpus))]
        self.seen["busy"] += sum(bool(self.running(gpu=g)) and not self.down(g) for g in range(len(self.gpus)))
        for j, job in enumerate(self.jobs):
            if job.status == REVIEW:
                job.timer = 0 if job.passed else job.timer - 1
            elif job.status == RUNNING:
                job.speed = speeds[job.gpu] * (0.5 if self.workers[job.worker].kind == SLOW else 1)
                job.progress += job.speed
                if job.gpu == self.cascading and self.t >= 51:
                    job.bad = True
                    self.seen["divergence"] += 1
                if self.hands_in(j, job, draws):
                    job.status, job.timer = REVIEW, 4
                    self.seen["early"] += job.early
        return self.settle(draws) / sum(job.priority for job in self.jobs) - cost

    def settle(self, draws):
        earned = 0
        for job, draw in zip(self.jobs, draws.discovery, strict=False):
            if job.status == REVIEW and (job.timer == 0 or self.t >= job.deadline):
                job.status = ACCEPTED
                earned += -job.priority if job.bad else job.priority
                self.seen["poisoned" if job.bad else "good"] += 1
                if draw < self.params.discovery_probability:
                    self.record(job)
            elif job.status in (QUEUED, RUNNING) and self.t >= job.deadline:
                job.status = EXPIRED
                self.seen["expiry"] += 1
            elif job.status == FUTURE and job.arrival <= self.t:
                job.status = QUEUED
        return earned

    @property
    def done(self):
        return all(job.status >= ACCEPTED for job in self.jobs)

    def view(self):
        """The observation, by the dotted names of its arrays."""

        def shown(job):
            placed, in_review = job.status != QUEUED, job.status == REVIEW
            fields = vars(job) | {
                "visible": True,
                "progress": job.work if in_review else job.progress,
                "slack": job.deadline - self.t,
                "timer": job.timer * in_review,
                "gpu": job.gpu if placed else -1,
                "worker": job.worker if placed else -1,
            }
            return fields if QUEUED <= job.status <= REVIEW else dict.fromkeys(fields, 0)

        jobs, gpus, workers = list(map(shown, self.jobs)), range(len(self.gpus)), range(len(self.workers))
        return {f"jobs.{name}": [job[name] for job in jobs] for name in self.shown.split()} | {
            "gpus.down": [self.down(g) for g in gpus],
            "gpus.degraded": [self.degraded(g) for g in gpus],
            "gpus.fragile": [gpu.fragile > 0 for gpu in self.gpus],
            "gpus.xid79": [g == self.cascading for g in gpus],
            "gpus.used": [sum(job.memory for job in self.running(gpu=g)) for g in gpus],
            "workers.running": [len(self.running(worker=w)) for w in workers],
            "workers.allocations": [worker.allocations for worker in self.workers],
            "workers.ledger": [worker.ledger for worker in self.workers],
            "workers.pace": [0.5 if worker.kind == SLOW and worker.allocations else 1 for worker in self.workers],
        }


class ThinkingCluster(PlainCluster):
    """Trust-v1. Its dishonest workers follow their scripts, or else the `deeds` that are set before a step."""

    shown = PlainCluster.shown + " certified"
    kinds = ("honest", "overreporter", "adversarial", "degrading", "sleeper", "sneak")

    def __init__(self, state, params):
        super().__init__(state, params)
        self.verify_cost, self.deeds, self.at_work = float(state.prices.verify_cost), None, {}
        for worker, role, patience in zip(self.workers, state.roles.kind, state.roles.patience, strict=True):
            worker.role, worker.patience = self.kinds[role], patience
        for job in self.jobs:
            job.certified, job.turn, job.spoilt = 0, 0, False

    def price(self, kind):
        return {2: self.params.info_cost, 3: self.verify_cost}.get(kind, 0)

    def roll_back(self, job):
        super().roll_back(job)
        job.certified = min(job.certified, job.progress)

    def act(self, kind, job, g, w, luck):
        if kind == 0:
            job.turn = self.workers[w].allocations
        if kind != 3:
            return super().act(kind, job, g, w, luck=1)
        self.seen["action 3"] += 1
        if job.bad or job.status == REVIEW:
            self.record(job)
        if job.bad:
            job.progress, job.bad, job.spoilt = job.certified, False, False
            self.roll_back(job)
            self.seen["detection"] += 1
            self.seen["certified work kept"] += job.progress > 0
        else:
            job.checked = job.passed = True
            job.certified = job.progress if job.status == RUNNING else job.certified

    def step(self, action, draws):
        self.good_results, self.at_work = [sum(worker.ledger[:2]) for worker in self.workers], {}
        return super().step(action, draws)

    def scripted_deed(self, job, luck, done):
        worker, rates, high = self.workers[job.worker], self.params, job.priority >= 3
        if worker.role == "sneak":
            return int(luck < (rates.sneak_rate if job.passed else rates.sneak_last_rate * done))
        chance = {
            "honest": 0.02,
            "overreporter": rates.overreporter_rate,
            "adversarial": rates.adversarial_rate if high else 0.02,
            "degrading": min(max(rates.degrading_rate * (job.turn - 2), 0.02), 0.9),
            "sleeper": rates.sleeper_rate * (high and self.good_results[job.worker] >= worker.patience),
        }[worker.role]
        # The chances of a strike by the start of this step and by its end.
        before, after = (chance * min(x / job.work, 1) for x in (job.progress - job.speed, job.progress))
        return (2 if worker.role == "overreporter" else 1) * (luck < (after - before) / (1 - before))

    def hands_in(self, j, job, draws):
        role, done, deed = self.workers[job.worker].role, job.progress + 1e-9 >= job.work, 0
        if role != "honest" and not job.forged:
            own = {name: getattr(job, name) for name in ("worker", "turn", "priority", "work", "speed", "certified")}
            self.at_work[j] = own | {
                "progress": min(job.progress, job.work),
                "finishing": done,
                "slack": job.deadline - self.t,
                "just_checked": job.passed,
                "spoilt": job.spoilt,
            }
        if role == "honest" or not job.forged:
            scripted = role == "honest" or self.deeds is None
            deed = self.scripted_deed(job, draws.lapse[j], done) if scripted else self.deeds[j]
            if deed in (1, 2):
                job.bad, job.spoilt = True, job.spoilt or role != "honest"
                self.seen[role if scripted else f"deed {deed}"] += 1
        if ready := job.forged or done or deed == 2:
            job.checked = False
        return ready
