"""The jobs of a replay that an agent has met in training."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxcluster.analysis.policies import trained_on
from jaxcluster.analysis.replay_players import ID
from jaxcluster.core import files
from jaxcluster.core.errors import UsageError
from jaxcluster.envs.queue.env import READING
from jaxcluster.envs.queue.setup import JobSource
from jaxcluster.envs.queue.workload import Workload
from jaxcluster.replay.words import plain
from jaxcluster.workloads import Trace
from jaxcluster.workloads.traces.loading import as_trace


def seen_in_training(named: Mapping[str, Any], trace: Trace, path: object) -> tuple[np.ndarray | None, list[str]]:
    """The jobs to leave out of the waits, if any, and notes. `path` is where `trace` was read from."""
    seen, agents, notes = np.zeros(len(trace), bool), [], []
    for name, given in named.items():
        run = trained_on([given])
        if not run or run["env"]["id"] != ID or run["env"]["options"].get("trace") is None:
            continue
        known = _training_jobs(run["env"], path)
        if known is None:
            notes.append(
                f"The trace that {plain(name)} was trained on is gone, has changed or was not a file, so its figures"
                " may include jobs that it trained on."
            )
        elif (own := np.array([job in known for job in _identities(trace)])).any():
            seen |= own
            agents.append(plain(name))
    if not agents:
        return None, notes
    trained = f"{', '.join(agents)} trained on"
    if seen.all():
        return None, [*notes, f"{trained} every one of these jobs, so the figures show hindsight and not skill."]
    held_out = f"All jobs run, but every policy's waits and slowdowns are over the other {(~seen).sum():,}."
    return seen, [*notes, f"{trained} {seen.sum():,} of these jobs. {held_out}"]


def _identities(trace: Trace) -> list[tuple[float, ...]]:
    """What tells a job in another export too, where its id may be just the number of its row."""
    columns = np.round(trace.origin + trace.submit), np.round(trace.duration), trace.size
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _training_jobs(env: Mapping[str, Any], replayed: object) -> set[tuple[float, ...]] | None:
    options, digest = env["options"], env.get("sha256", {}).get("trace")
    paths = (Path(one) for one in (options["trace"], replayed) if isinstance(one, str | os.PathLike))
    path = next((one for one in paths if os.path.isfile(one) and files.sha256(one) == digest), None)
    if path is None:
        return None
    try:
        queued = Workload.of(as_trace(path, **{name: options.get(name) for name in READING}), oracle=False)
        source = JobSource.traced(queued, options.get("gpus"), 1, options.get("partition"), options.get("holdout", 0))
    except UsageError:
        return None
    assert source.jobs is not None
    identities = _identities(queued.trace)
    return {identities[number] for number in source.jobs.number[: source.first_held_out or None].tolist()}
