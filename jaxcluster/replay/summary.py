"""The figures of a replay, as plain data, and its table of jobs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jaxcluster.core.settings import plain_values
from jaxcluster.envs.queue import workload
from jaxcluster.envs.queue.types import PARTS, SHORT
from jaxcluster.replay import window
from jaxcluster.replay.plan import Plan, Pool, Setting, gpus_text
from jaxcluster.replay.schedule import FINISHED, OTHER_PARTITION, STATUSES, TOO_LARGE, UNFINISHED, Schedule

JOB_COLUMNS = (
    *("gpus", "load", "fault_multiplier", "policy", "id", "user", "partition", "size", "duration", "recorded_wait"),
    *("status", "submit", "start", "end", "wait", "bounded_slowdown", "restarts", "eligible"),
)
_BLOCK = 2**14  # rows of the table that are made at a time


def _slowdown(in_system: np.ndarray, duration: np.ndarray) -> np.ndarray:
    return np.maximum(1, in_system / np.maximum(duration, SHORT))


def _spread(values: np.ndarray) -> dict[str, float]:
    median, p95 = np.percentile(values, [50, 95]).tolist()
    return {"mean": float(values.mean(dtype=np.float64)), "median": median, "p95": p95, "max": float(values.max())}


def _ends(submit: np.ndarray, schedule: Schedule) -> np.ndarray:
    return submit.astype(np.int64) + schedule.wait + schedule.held


def _scores(plan: Plan, setting: Setting, schedule: Schedule) -> dict[str, dict[str, float]]:
    jobs, simulated = plan.source.jobs, schedule.status <= UNFINISHED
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
    return {
        "wait": _spread(schedule.wait[simulated]),
        "bounded_slowdown": _spread(_slowdown(end - submit, duration)),
        **{name: {"mean": float(value)} for name, value in single.items()},
    }


def _recorded(source: workload.Workload, simulated: np.ndarray) -> dict[str, Any] | None:
    known = simulated & ~np.isnan(source.trace.wait)
    if not known.any():
        return None
    wait, duration = source.trace.wait[known], source.trace.duration[known]
    return {"jobs": len(wait), "wait": _spread(wait), "bounded_slowdown": _spread(_slowdown(wait + duration, duration))}


def _groups(
    source: workload.Workload, group: np.ndarray, labels: Sequence[str], schedules: Mapping[str, Schedule]
) -> list[dict[str, Any]]:
    """For each group that has jobs: their number, their GPU-hours and their mean waits."""
    simulated = next(iter(schedules.values())).status <= UNFINISHED

    def sums(values: np.ndarray) -> np.ndarray:
        return np.bincount(group[simulated], values[simulated], len(labels))

    jobs, hours = sums(simulated), sums(source.trace.size * source.trace.duration) / 3600
    known, recorded = sums(~np.isnan(source.trace.wait)), sums(np.nan_to_num(source.trace.wait))
    waits = {name: sums(schedule.wait) for name, schedule in schedules.items()}
    return [
        {
            "name": labels[i],
            "jobs": int(jobs[i]),
            "gpu_hours": float(hours[i]),
            "recorded_wait": float(recorded[i] / known[i]) if known[i] else None,
            "wait": {name: float(total[i] / jobs[i]) for name, total in waits.items()},
        }
        for i in np.flatnonzero(jobs).tolist()
    ]


def _by_size(source: workload.Workload, schedules: Mapping[str, Schedule]) -> list[dict[str, Any]]:
    tops = 2 ** np.arange(22)
    labels = ["under 1", "1", *(f"over {top // 2:,}, up to {top:,}" for top in tops[1:])]
    return _groups(
        source, np.searchsorted(np.append(PARTS - 1, tops * PARTS), np.asarray(source.jobs.size)), labels, schedules
    )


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
        status = next(iter(played.values())).status
        users = _groups(source, source.jobs.user, source.users.tolist(), played)
        named = [(name, gpus, pool) for (name, gpus), pool in zip(setting.gpus.items(), ours, strict=True) if name]
        entries.append(
            {
                "gpus": sum(setting.gpus.values()),
                "load": setting.load,
                "fault_multiplier": setting.fault_multiplier,
                **_demand(ours, span),
                "too_large": int(np.count_nonzero(status == TOO_LARGE)),
                "other_partition": int(np.count_nonzero(status == OTHER_PARTITION)),
                "left_out_share": float(seconds[status > UNFINISHED].sum() / seconds.sum()),
                "partitions": {name: {"gpus": gpus, **_demand([pool], span)} for name, gpus, pool in named},
                "policies": {name: _scores(plan, setting, schedule) for name, schedule in played.items()},
                "recorded": _recorded(source, status <= UNFINISHED),
                "by_size": _by_size(source, played),
                "by_user": sorted(users, key=lambda user: -user["gpu_hours"]) if any(source.users) else [],
            }
        )
    return entries


def report(
    path: str, plan: Plan, schedules: Mapping[str, Sequence[Schedule]], notes: list[str], oracles: list[str]
) -> dict[str, Any]:
    """Everything but the jobs, as `--json` prints it."""
    trace, entries = plan.source.trace, summarize(plan, schedules)
    return {
        "trace": {"path": path, "format": trace.format, "unit": trace.unit, "rows": trace.rows}
        | {"jobs": len(trace), "skipped": dict(trace.skipped), "cut": trace.cut},
        "window": window.bounds(trace),
        "discipline": "commit" if plan.commit else "rerank",
        "params": plain_values(plan.params),
        "faults": plan.faulty,
        "seed": plan.seed,
        "notes": notes,
        "oracles": oracles,
        "policies": entries[0]["policies"],
        "settings": entries,
    }


def job_columns(plan: Plan, setting: Setting, schedule: Schedule) -> dict[str, np.ndarray]:
    """The jobs' own JOB_COLUMNS, in order of arrival. What a job does not have is masked."""
    trace, duration, submit = plan.source.trace, plan.source.jobs.duration, plan.submit(setting)
    end, simulated, finished = _ends(submit, schedule), schedule.status <= UNFINISHED, schedule.status == FINISHED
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
    }


def job_rows(plan: Plan, schedules: Mapping[str, Sequence[Schedule]]) -> Iterator[tuple[Any, ...]]:
    """The JOB_COLUMNS of each setting, policy and job. What a job does not have is None."""
    for index, setting in enumerate(plan.settings):
        for name, own in schedules.items():
            heading = gpus_text(setting), setting.load, setting.fault_multiplier, name
            columns = job_columns(plan, setting, own[index])
            columns["bounded_slowdown"] = columns["bounded_slowdown"].round(4)
            for first in range(0, len(plan.source.trace), _BLOCK):
                rows = plan.source.by_submit[first : first + _BLOCK]
                block = [column[rows].tolist() for column in columns.values()]
                yield from ((*heading, *row) for row in zip(*block, strict=True))
