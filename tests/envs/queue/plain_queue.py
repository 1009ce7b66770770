"""A batch queue in plain Python, with heaps and lists. It is the tests' oracle and the benchmark's peer."""

import bisect
import collections
import heapq
import math

Job = collections.namedtuple("Job", "submit duration estimate size user")


def easy(jobs, capacity):
    """Each job's start under FCFS with EASY backfill."""
    starts, queue, ends, dues = [None] * len(jobs), [], [], []
    free, arrived, count = capacity, 0, len(jobs)

    def start(index, now):
        nonlocal free
        _, duration, estimate, size, _ = jobs[index]
        starts[index], due = now, (now + estimate, size)
        free -= size
        heapq.heappush(ends, (now + duration, due))
        bisect.insort(dues, due)

    while arrived < count or queue:
        now = min(jobs[arrived].submit if arrived < count else math.inf, ends[0][0] if ends else math.inf)
        while arrived < count and jobs[arrived].submit == now:
            queue.append(arrived)
            arrived += 1
        while ends and ends[0][0] == now:
            due = heapq.heappop(ends)[1]
            del dues[bisect.bisect_left(dues, due)]
            free += due[1]
        while queue and jobs[queue[0]].size <= free:
            start(queue.pop(0), now)
        if len(queue) < 2 or not free:
            continue

        shadow, extra = now, free - jobs[queue[0]].size
        for due, size in dues:
            if extra >= 0 and due > shadow:
                break
            shadow, extra = max(shadow, due), extra + size
        for index in queue[1:]:
            job = jobs[index]
            if job.size <= free and (now + job.estimate <= shadow or job.size <= extra):
                extra -= job.size * (now + job.estimate > shadow)
                start(index, now)
                queue.remove(index)
    return starts


def ranked(jobs, capacity, policy, commit=False, parts=1, half_life=7 * 86400):
    """Each job's start under a policy that ranks the queue. Sizes are in `parts` of a GPU."""
    starts, queue, ends, usage = [None] * len(jobs), [], [], collections.defaultdict(float)
    free, arrived, now, chosen = capacity, 0, 0, None
    key = {
        "fcfs": lambda job: 0,
        "sjf": lambda job: job.estimate,
        "f1": lambda job: math.log10(job.estimate) * job.size / parts + 870 * math.log10(max(job.submit, 1)),
        "fairshare": lambda job: usage[job.user],
    }[policy]

    def next_event():
        return min(jobs[arrived].submit if arrived < len(jobs) else math.inf, ends[0][0] if ends else math.inf)

    while arrived < len(jobs) or queue:
        kept, now = 0.5 ** ((next_event() - now) / half_life), next_event()
        for user in usage:
            usage[user] *= kept
        for _, index in ends:
            usage[jobs[index].user] += jobs[index].size * (1 - kept)
        if arrived < len(jobs) and jobs[arrived].submit == now:
            queue.append(arrived)
            arrived += 1
        else:
            free += jobs[heapq.heappop(ends)[1]].size
        while queue and (commit or next_event() > now):
            if chosen is None or not commit:
                chosen = min(queue, key=lambda index: key(jobs[index]))
            if jobs[chosen].size > free:
                break
            queue.remove(chosen)
            free -= jobs[chosen].size
            heapq.heappush(ends, (now + jobs[chosen].duration, chosen))
            starts[chosen], chosen = now, None
    return starts
