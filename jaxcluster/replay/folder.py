"""The folder of a replay. docs/pictures.md describes the format."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxcluster.core import files
from jaxcluster.core.errors import UsageError, argument, with_flags
from jaxcluster.core.shapes import Each, Maybe, require_shape
from jaxcluster.replay import chance, findings
from jaxcluster.replay.schedule import CAUSES

FILE, FORMAT = "replay.json", 1
MOST_USERS = 50

_SPREADS = {"wait": dict.fromkeys(("mean", "median", "p95", "max"), float), "bounded_slowdown": {"mean": float}}
_INTERVAL = {"mean": float, "low": float, "high": float, "by_seed": [float]}
_SCORES = {
    **_SPREADS,
    **{name: {"mean": float} for name in ("utilization_rate", "goodput", "faults", "restarts", "unfinished_jobs")},
    "wait_by_cause": Maybe(dict.fromkeys(CAUSES, float)),
    "left_out": Maybe({"jobs": Each(float), "share": float}),
    "over_seeds": Maybe(dict.fromkeys(chance.FIGURES, _INTERVAL)),
}
_CONDITIONS = {"load": float, "fault_multiplier": float, "user_cap": Maybe(float), "max_time": Maybe(float)}
_AGREEMENT = {
    **dict.fromkeys(("mean", "p95", "recorded_mean", "recorded_p95"), float),
    **dict.fromkeys(("mean_error", "p95_error", "correlation", "left_out"), Maybe(float)),
}
_TRIAL = dict.fromkeys(("gpus", "nodes", "mean", "p95", "left_out", "limited"), float)
_SEARCH = {"policy": str, **_CONDITIONS, "gpus": Maybe(float), "tried": [_TRIAL]}
_GROUPS = [{"name": str, "jobs": float, "recorded_wait": Maybe(float), "wait": Each(Maybe(float))}]
_SETTING = {
    **dict.fromkeys(("gpus", "jobs", "too_large", "other_partition", "users"), float),
    **_CONDITIONS,
    "real": Maybe(bool),
    "scored_jobs": Maybe(float),
    "offered_load": Maybe(float),
    "left_out_share": Maybe(float),
    "never_queues": bool,
    "partitions": Each({"gpus": float}),
    "policies": Each(_SCORES),
    "recorded": Maybe(_SPREADS | {"jobs": float}),
    "by_size": _GROUPS,
    "by_user": _GROUPS,
    "series": {
        "span": float,
        "policies": Each({"wait": [float], "utilization": [float]}),
        "recorded_wait": Maybe([float]),
    },
}
_RECORD = {
    "trace": {"path": str, "unit": str},
    "discipline": str,
    "faults": bool,
    "notes": [str],
    "oracles": [str],
    "verdict": Maybe({"gpus": float, "known_from": str, "nearest": str, "grade": str, "policies": Each(_AGREEMENT)}),
    "slurm": Maybe({"qos": bool}),
    "target": Maybe({"wait": float, "of": str, "searches": [_SEARCH]}),
    "settings": [_SETTING],
}


def require_empty(folder: Path, table: Path | None) -> None:
    """But for the table of jobs, which a replay that was stopped may have written."""
    own = table and table.resolve()
    if folder.exists() and (not folder.is_dir() or any(path.resolve() != own for path in files.contents(folder))):
        raise UsageError(f"{folder} already exists, and is not an empty folder; choose another")
    if own == (folder / FILE).resolve():
        raise UsageError(f"{argument('csv')} would overwrite {folder / FILE}")


@contextlib.contextmanager
def claimed(folder: Path, table: Path | None) -> Iterator[None]:
    """Makes the folder, and keeps other writers out."""
    files.prepare_output(folder / FILE)
    with files.locked(folder, "writing"):
        require_empty(folder, table)
        yield


def write(folder: Path, report: Mapping[str, Any], series: Sequence[Mapping[str, Any]]) -> None:
    """Its notes name flags, since they are shown by a command."""
    notes = [with_flags(note) for note in report["notes"]]
    settings = [
        entry | {"by_user": entry["by_user"][:MOST_USERS], "users": len(entry["by_user"]), "series": curves}
        for entry, curves in zip(report["settings"], series, strict=True)
    ]
    with files.atomic(folder / FILE) as file:
        file.write(files.to_json({"format": FORMAT, **report, "notes": notes, "settings": settings}) + "\n")


def read(folder: Path) -> dict[str, Any]:
    path = folder / FILE
    record = files.read_json(path)
    require_shape(record, {"format": float}, path)
    files.require_format(record["format"], FORMAT, path)
    require_shape(record, _RECORD, path)
    if not record["settings"] or not all(_is_whole(one, record["settings"][0]) for one in record["settings"]):
        raise UsageError(f"{path} is damaged (a setting, a policy or a series is missing)")
    verdict, target = record.get("verdict"), record.get("target")
    if verdict and not (verdict["nearest"] in verdict["policies"] and verdict["grade"] in findings.GRADES):
        raise UsageError(f"{path} is damaged (its verdict names an unknown policy or grade)")
    if target and target["of"] not in findings.FIGURES:
        raise UsageError(f"{path} is damaged (its target names an unknown figure)")
    return record


def _is_whole(entry: Mapping[str, Any], first: Mapping[str, Any]) -> bool:
    curves, groups = entry["series"]["policies"], entry["by_size"] + entry["by_user"]
    by_policy = [entry["policies"], curves, *(group["wait"] for group in groups)]
    drawable = entry["series"]["span"] > 0 and all(one["wait"] and one["utilization"] for one in curves.values())
    return bool(curves) and drawable and all(one.keys() == first["policies"].keys() for one in by_policy)
