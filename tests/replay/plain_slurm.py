"""The rules of the policy `slurm`, followed to the letter and with no thought of speed. It is the tests' oracle."""

import collections
import math

Job = collections.namedtuple("Job", "eligible age duration limit gpus nodes allowed user qos")
Run = collections.namedtuple("Run", "job start held")  # held: GPUs by node


def simulate(jobs, node_gpus, qos, depth, user_cap=math.inf, half_life=None):
    """Each job's start, and the seconds of waiting by cause."""
    starts, running, usage, causes, now = {}, [], collections.Counter(), collections.Counter(), 0

    def is_held(job):
        def exceeds(others, gpus, count):
            return sum(other.gpus for other in others) + job.gpus > gpus or len(others) + 1 > count

        rules, same_qos = qos[job.qos], [run.job for run in running if run.job.qos == job.qos]
        return (
            exceeds([other for other in same_qos if other.user == job.user], rules.user_gpus, rules.user_jobs)
            or exceeds(same_qos, rules.gpus, rules.jobs)
            or exceeds([run.job for run in running if run.job.user == job.user], user_cap, math.inf)
        )

    def due(run):
        return max(run.start + run.job.limit, now + 1)

    def free(node, time):
        return node_gpus[node] - sum(run.held.get(node, 0) for run in running if due(run) > time)

    def usable(job, time, reserved):
        taken = {node for node, start, end in reserved if start < time + job.limit and time < end}
        return [node for node in job.allowed if node not in taken and free(node, time) * job.nodes >= job.gpus]

    def cause(job):
        if is_held(job):
            return "limit"
        if sum(free(node, now) for node in job.allowed) < job.gpus:
            return "no_free_gpus"
        return "scattered" if len(usable(job, now, [])) < job.nodes else "reservation"

    def waiting():
        return [job for job in jobs if job.eligible <= now and job not in starts]

    while len(starts) < len(jobs):
        running[:] = [run for run in running if run.start + run.job.duration > now]
        reserved, left = [], depth
        for job in sorted(waiting(), key=lambda job: (-qos[job.qos].priority, usage[job.user], job.age)):
            if is_held(job):
                continue
            if len(nodes := usable(job, now, reserved)) >= job.nodes:
                parts = [(job.gpus + job.nodes - 1 - place) // job.nodes for place in range(job.nodes)]
                starts[job] = now
                running.append(Run(job, now, dict(zip(nodes, parts, strict=False))))
            elif left:
                times = sorted({*map(due, running), *(end for _, _, end in reserved)})
                time = next(time for time in times if len(usable(job, time, reserved)) >= job.nodes)
                reserved += [(node, time, time + job.limit) for node in usable(job, time, reserved)[: job.nodes]]
                left -= 1

        events = [*(job.eligible for job in jobs), *(run.start + run.job.duration for run in running)]
        seconds = min(time for time in events if time > now) - now
        for job in waiting():
            causes[cause(job)] += seconds
        for user in {job.user for job in jobs} if half_life else ():
            held = sum(run.job.gpus for run in running if run.job.user == user)
            usage[user] += (held - usage[user]) * (1 - 0.5 ** (seconds / half_life))
        now += seconds
    return [starts[job] for job in jobs], causes
