"""Users' own DAGs, in JSON. docs/dag.md gives the format."""

import collections
import json
from typing import Any

import numpy as np

from jaxcluster.core.errors import UsageError, unknown
from jaxcluster.workloads.dags.types import LATEST_ARRIVAL, LEVELS, LONGEST_TASK, Job, Stage, mistake

_NONE = np.zeros(0, np.int64)


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in collections.Counter(key for key, _ in pairs).items():
        if count > 1:
            raise UsageError(f"an object has the key {key!r} twice")
    return dict(pairs)


def jobs_of(text: str) -> list[Job]:
    try:
        document = json.loads(text, object_pairs_hook=_no_repeats)
    except UsageError:
        raise
    except (ValueError, RecursionError) as error:
        raise UsageError(f"it is neither JSON nor an .npz file ({error})") from error
    entries = _fields(document, "the file", ["jobs"])["jobs"] if isinstance(document, dict) else document
    if not isinstance(entries, list) or not entries:
        raise UsageError('it must be {"jobs": [...]}, with at least one job')
    jobs = [_job(entry, place) for place, entry in enumerate(entries)]
    untimed = [job for job in jobs if job.arrival is None]
    if 0 < len(untimed) < len(jobs):
        raise mistake(untimed[0].name, "it has no arrival, though others do; give one to all jobs or to none")
    return jobs


def _fields(entry: Any, what: str, needed: list[str], optional: tuple[str, ...] = ()) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise UsageError(f"{what} must be an object with {' and '.join(needed)}")
    for key in entry:
        if key not in (*needed, *optional):
            raise unknown(f"key in {what}:", key, [*needed, *optional])
    for key in needed:
        if key not in entry:
            raise UsageError(f"{what} lacks {key!r}")
    return entry


def _name(entry: Any, place: int) -> str:
    name = entry.get("name") if isinstance(entry, dict) else None
    return str(place if name is None else name)


def _milliseconds(values: list[Any], what: str, most: int) -> np.ndarray:
    for value in values:
        if type(value) not in (int, float) or not 0 <= value <= most / 1000:
            raise UsageError(f"{what} must be a number of seconds from 0 to {most // 1000:,}, not {value!r:.40}")
    return np.round(1000 * np.array(values, float)).astype(np.int64)


def _job(entry: Any, place: int) -> Job:
    name = _name(entry, place)
    try:
        stages = _fields(entry, "it", ["stages"], ("name", "arrival"))["stages"]
        if not isinstance(stages, list):
            raise UsageError("stages must be a list")
        places: dict[str, int] = {}
        for index, stage in enumerate(stages):
            if places.setdefault(_name(stage, index), index) != index:
                raise UsageError(f"two stages have the name {_name(stage, index)!r}")
        arrival = int(_milliseconds([entry["arrival"]], "arrival", LATEST_ARRIVAL)[0]) if "arrival" in entry else None
        return Job(name, [_stage(stages[index], own, places) for own, index in places.items()], arrival)
    except UsageError as error:
        raise mistake(name, str(error)) from None


def _stage(entry: Any, name: str, places: dict[str, int]) -> Stage:
    what = f"stage {name!r}"
    _fields(entry, what, ["tasks", "duration"], ("name", "parents"))
    tasks, duration, parents = entry["tasks"], entry["duration"], entry.get("parents", [])
    if type(tasks) not in (int, float) or tasks % 1 != 0:
        raise UsageError(f"the tasks of {what} must be a whole number, not {tasks!r:.40}")
    if not isinstance(parents, list):
        raise UsageError(f"the parents of {what} must be a list of names")
    for parent in map(str, parents):
        if parent not in places:
            raise unknown(f"parent of {what}:", parent, places)
    listed = duration if isinstance(duration, list) and duration else [duration]
    values = _milliseconds(listed, f"a duration of {what}", LONGEST_TASK)
    lists = [(_NONE, values, _NONE)] * len(LEVELS)
    return Stage(name, [places[str(parent)] for parent in parents], int(tasks), lists, float(values.mean()))
