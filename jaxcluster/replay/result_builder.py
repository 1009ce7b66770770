"""From a replay's report, which is plain data, to the objects that `replay_trace` returns."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxcluster.replay import summary
from jaxcluster.replay.plan import Plan, Setting
from jaxcluster.replay.result import (
    Agreement,
    Demand,
    Group,
    Interval,
    PolicyResult,
    Recorded,
    ReplayedJobs,
    ReplayResult,
    Search,
    SettingResult,
    Spread,
    Verdict,
)
from jaxcluster.replay.schedule import Schedule


def build(report: Mapping[str, Any], plan: Plan, schedules: Mapping[str, Sequence[Schedule]]) -> ReplayResult:
    settings = tuple(
        _setting(entry, plan, setting, {name: own[index] for name, own in schedules.items()})
        for index, (entry, setting) in enumerate(zip(report["settings"], plan.settings, strict=True))
    )
    if verdict := report["verdict"]:
        verdict = Verdict(**verdict | {"policies": {name: Agreement(**x) for name, x in verdict["policies"].items()}})
    searches = tuple(Search(**search) for search in report["target"]["searches"]) if report["target"] else ()
    notes, oracles = tuple(report["notes"]), tuple(report["oracles"])
    return ReplayResult(settings, notes, report["trace"]["skipped"], oracles, verdict, searches, report)


def _setting(entry: Mapping[str, Any], plan: Plan, setting: Setting, played: Mapping[str, Schedule]) -> SettingResult:
    def spreads(scores: Mapping[str, Any]) -> dict[str, Any]:
        return {name: Spread(**scores[name]) for name in ("wait", "bounded_slowdown")}

    def policy(scores: Mapping[str, Any], schedule: Schedule) -> PolicyResult:
        return PolicyResult(
            **spreads(scores),
            **{name: scores[name]["mean"] for name in ("utilization_rate", "goodput")},
            **{name: round(scores[name]["mean"]) for name in ("makespan", "faults", "restarts", "unfinished_jobs")},
            wait_by_cause=scores["wait_by_cause"],
            over_seeds=scores["over_seeds"] and {name: Interval(**x) for name, x in scores["over_seeds"].items()},
            left_out=scores["left_out"]["jobs"] if scores["left_out"] else {},
            _jobs=functools.partial(_jobs, plan, setting, schedule),
        )

    recorded = entry["recorded"]
    typed: dict[str, Any] = {
        "partitions": {name: Demand(**demand) for name, demand in entry["partitions"].items()},
        "policies": {name: policy(entry["policies"][name], schedule) for name, schedule in played.items()},
        "recorded": recorded and Recorded(recorded["jobs"], **spreads(recorded)),
        **{name: tuple(Group(**group) for group in entry[name]) for name in ("by_size", "by_user")},
    }
    return SettingResult(**{**entry, **typed})


def _jobs(plan: Plan, setting: Setting, schedule: Schedule) -> ReplayedJobs:
    def in_order(column: Any) -> np.ndarray:
        column = column[plan.source.by_submit]
        return np.ma.filled(column.astype(float), np.nan) if np.ma.isMaskedArray(column) else column

    columns = summary.job_columns(plan, setting, schedule)
    return ReplayedJobs(**{name: in_order(column) for name, column in columns.items()})
