"""The figures of a replay, as plain data, and its table of jobs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jaxcluster.core.settings import plain_values
from jaxcluster.envs.queue import workload
from jaxcluster.envs.queue.types import PARTS, SHORT
from jaxcluster.replay import causes, chance, window
from jaxcluster.replay.plan import Plan, Pool, Setting, gpus_text
from jaxcluster.replay.schedule import CAUSES, FINISHED, STATUSES, Schedule

JOB_COLUMNS = (
    *("gpus", "load", "fault_multiplier", "policy", "id", "user", "partition", "size", "duration", "recorded_wait"),
    *("status", "submit", "start", "end", "wait", "bounded_slowdown", "restarts", "eligible", "scored"),
)
LIMITS = ("user_cap", "max_time")  # further columns, if some setting has one
_BLOCK = 2**14  # rows of the table that are made at a time


def _slowdown(in_system: np.ndarray, duration: np.ndarray) -> np.ndarray:
    return np.maximum(1, in_system / np.maximum(duration, SHORT))


def _spread(values: np.ndarray) -> dict[str, float]:
    median, p95 = np.percentile(values, [50, 95]).tolist()
    return {"mean": float(values.mean(dtype=np.float64)), "median": median, "p95": p95, "max": float(values.max())}


def _ends(submit: np.ndarray, schedule: Schedule) -> np.ndarray:
    return submit.astype(np.int64) + schedule.wait + schedule.held


def _scores(plan: Plan, setting: Setting, pools: Sequence[Pool], schedule: Schedule) -> dict[str, Any]:
    jobs, simulated, counted = plan.source.jobs, schedule.simulated, plan.counted(schedule)
    submit = plan.submit(setting)
    submit, end, size, duration = (x[simulated] for x in (submit, _ends(submit, schedule), jobs.size, jobs.duration))
    held, makespan = size * schedule.held[simulated].astype(float), int(end.max() - submit.min())
    finished = schedule.status[simulated] == FINISHED
    single = {
        "utilization_rate": held.sum() / (sum(setting.gpus.values()) * PARTS * max(makespan, 1)),
        "goodput": (size * duration.astype(float))[finished].sum() / max(held.sum(), 1),
        "makespan": makespan,
        "faults": schedule.faults,
        "restarts": schedule.restarts.sum(),
        "unfinished_jobs": np.count_nonzero(~finished),
    }
    by_cause = causes.seconds(plan, pools, schedule)
    return {
        "wait": _spread(schedule.wait[counted]),
        "bounded_slowdown": _spread(_slowdown(end - submit, duration)[counted[simulated]]),
        **{name: {"mean": float(value)} for name, value in single.items()},
        "wait_by_cause": by_cause and dict(zip(CAUSES, (np.array(by_cause) / counted.sum()).tolist(), strict=True)),
        "left_out": _left_out(plan, pools, schedule),
    }


def _left_out(plan: Plan, pools: Sequence[Pool], schedule: Schedule) -> dict[str, Any] | None:
    """The jobs that fit in a pool, and that this policy can never start."""
    jobs, seconds = in_pools(plan, pools) & ~schedule.simulated, plan.source.trace.size * plan.source.trace.duration
    statuses, counts = np.unique(schedule.status[jobs], return_counts=True)
    by_status = {STATUSES[status]: int(count) for status, count in zip(statuses, counts, strict=True)}
    return {"jobs": by_status, "share": float(seconds[jobs].sum() / seconds.sum())} if by_status else None


def in_pools(plan: Plan, pools: Sequence[Pool]) -> np.ndarray:
    inside = np.zeros(len(plan.source.trace), bool)
    for pool in pools:
        inside[pool.jobs.number] = True
    return inside


def _recorded(source: workload.Workload, simulated: np.ndarray) -> dict[str, Any] | None:
    known = simulated & ~np.isnan(source.trace.wait)
    if not known.any():
        return None
    wait, duration = source.trace.wait[known], source.trace.duration[known]
    return {"jobs": len(wait), "wait": _spread(wait), "bounded_slowdown": _spread(_slowdown(wait + duration, duration))}


def _groups(
    source: workload.Workload,
    counted: np.ndarray,
    group: np.ndarray,
    labels: Sequence[str],
    schedules: Mapping[str, Schedule],
) -> list[dict[str, Any]]:
    """For each group that has jobs: their number, their GPU-hours and their mean waits."""

    def sums(values: np.ndarray) -> np.ndarray:
        return np.bincount(group[counted], values[counted], len(labels))

    jobs, hours = sums(counted), sums(source.trace.size * source.trace.duration) / 3600
    known, recorded = sums(~np.isnan(source.trace.wait)), sums(np.nan_to_num(source.trace.wait))
    waits = {name: (sums(schedule.wait), sums(schedule.simulated)) for name, schedule in schedules.items()}
    return [
        {
            "name": labels[i],
            "jobs": int(jobs[i]),
            "gpu_hours": float(hours[i]),
            "recorded_wait": float(recorded[i] / known[i]) if known[i] else None,
            "wait": {name: float(total[i] / own[i]) if own[i] else None for name, (total, own) in waits.items()},
        }
        for i in np.flatnonzero(jobs).tolist()
    ]


def _by_size(source: workload.Workload, counted: np.ndarray, schedules: Mapping[str, Schedule]) -> list[dict[str, Any]]:
    tops = 2 ** np.arange(22)
    labels = ["under 1", "1", *(f"over {top // 2:,}, up to {top:,}" for top in tops[1:])]
    group = np.searchsorted(np.append(PARTS - 1, tops * PARTS), np.asarray(source.jobs.size))
    return _groups(source, counted, group, labels, schedules)


def _demand(pools: Sequence[Pool], span: int) -> dict[str, Any]:
    """What the jobs ask of some pools, whatever the policy. Jobs that all come at once offer no finite load."""
    work = sum(float(pool.jobs.size.astype(float) @ pool.jobs.duration) for pool in pools)
    peaks = [workload.peak_use(p.jobs.submit.astype(np.int64), p.jobs.duration, p.jobs.size) for p in pools]
    return {
        "jobs": sum(len(pool.jobs.size) for pool in pools),
        "offered_load": work / (sum(pool.total for pool in pools) * span) if span else None,
        "peak_demand": sum(peaks) / PARTS,
        "never_queues": all(peak <= pool.total for peak, pool in zip(peaks, pools, strict=True)),
    }


def summarize(plan: Plan, schedules: Mapping[str, Sequence[Schedule]]) -> list[dict[str, Any]]:
    """An entry for each setting."""
    source, pools, entries = plan.source, plan.pools(), []
    seconds = source.trace.size * source.trace.duration
    for index, setting in enumerate(plan.settings):
        ours, span = [pool for pool in pools if pool.setting == index], int(np.ptp(plan.submit(setting)))
        played = {name: own[index] for name, own in schedules.items()}
        inside, too_large = in_pools(plan, ours), sum(len(pool.too_large) for pool in ours)
        counted = inside & plan.scored
        users = _groups(source, counted, source.jobs.user, source.users.tolist(), played)
        named = [(name, gpus, pool) for (name, gpus), pool in zip(setting.gpus.items(), ours, strict=True) if name]
        entries.append(
            {
                "gpus": sum(setting.gpus.values()),
                **setting.conditions,
                **_demand(ours, span),
                "too_large": too_large,
                "other_partition": int(np.count_nonzero(~inside)) - too_large,
                "scored_jobs": int(counted.sum()),
                "left_out_share": float(seconds[~inside].sum() / seconds.sum()),
                "partitions": {name: {"gpus": gpus, **_demand([pool], span)} for name, gpus, pool in named},
                "policies": {name: _scores(plan, setting, ours, schedule) for name, schedule in played.items()},
                "recorded": _recorded(source, counted),
                "by_size": _by_size(source, counted, played),
                "by_user": sorted(users, key=lambda user: -user["gpu_hours"]) if any(source.users) else [],
            }
        )
    return entries


def report(
    path: str,
    plan: Plan,
    real: Setting,
    schedules: Mapping[str, Sequence[Schedule]],
    by_seed: Mapping[str, Sequence[np.ndarray]],
    **findings: Any,
) -> dict[str, Any]:
    """Everything but the jobs, as `--json` prints it."""
    trace, entries = plan.source.trace, summarize(plan, schedules)
    for index, (entry, setting) in enumerate(zip(entries, plan.settings, strict=True)):
        entry["real"] = setting == real
        for name, scores in entry["policies"].items():
            scores["over_seeds"] = chance.intervals(by_seed[name][index])
    return {
        "trace": {"path": path, "format": trace.format, "unit": trace.unit, "rows": trace.rows}
        | {"jobs": len(trace), "skipped": dict(trace.skipped), "cut": trace.cut},
        "window": window.bounds(trace),
        "discipline": "commit" if plan.commit else "rerank",
        "params": plain_values(plan.params),
        "faults": plan.faulty,
        "seed": plan.seed,
        **findings,
        "policies": entries[0]["policies"],
        "settings": entries,
    }


def job_columns(plan: Plan, setting: Setting, schedule: Schedule) -> dict[str, np.ndarray]:
    """The jobs' own JOB_COLUMNS, in order of arrival. What a job does not have is masked."""
    trace, duration, submit = plan.source.trace, plan.source.jobs.duration, plan.submit(setting)
    end, simulated, finished = _ends(submit, schedule), schedule.simulated, schedule.status == FINISHED
    return {
        "id": trace.id,
        "user": trace.user,
        "partition": trace.partition,
        "size": trace.size,
        "duration": duration,
        "recorded_wait": np.ma.masked_invalid(trace.wait),
        "status": np.array(STATUSES, object)[schedule.status],
        "submit": np.floor(np.round(trace.submit) / setting.load).astype(np.int64),
        "start": np.ma.masked_less(schedule.start, 0),
        "end": np.ma.masked_where(~finished, end),
        "wait": np.ma.masked_where(~simulated, schedule.wait),
        "bounded_slowdown": np.ma.masked_where(~finished, _slowdown(end - submit, duration)),
        "restarts": np.ma.masked_where(~simulated, schedule.restarts),
        "eligible": submit,
        "scored": (simulated & plan.scored).astype(np.int8),
    }


def _limits(plan: Plan) -> list[str]:
    return [name for name in LIMITS if any(getattr(setting, name) for setting in plan.settings)]


def job_header(plan: Plan) -> list[str]:
    return [*JOB_COLUMNS, *_limits(plan)]


def job_rows(plan: Plan, schedules: Mapping[str, Sequence[Schedule]]) -> Iterator[tuple[Any, ...]]:
    """The columns of `job_header` for each setting, policy and job. What a job does not have is None."""
    for index, setting in enumerate(plan.settings):
        for name, own in schedules.items():
            heading = gpus_text(setting), setting.load, setting.fault_multiplier, name
            columns, limits = job_columns(plan, setting, own[index]), [getattr(setting, x) for x in _limits(plan)]
            columns["bounded_slowdown"] = columns["bounded_slowdown"].round(4)
            for first in range(0, len(plan.source.trace), _BLOCK):
                rows = plan.source.by_submit[first : first + _BLOCK]
                block = [column[rows].tolist() for column in columns.values()]
                yield from ((*heading, *row, *limits) for row in zip(*block, strict=True))
