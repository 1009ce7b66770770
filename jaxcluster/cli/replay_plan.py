"""What `jaxcluster replay` is to simulate, from its flags."""

import argparse
import dataclasses
import itertools
import os
import re
from typing import Any

import numpy as np

from jaxcluster.cli.parsing import flag, number
from jaxcluster.core.errors import UsageError
from jaxcluster.core.evaluation import SEED
from jaxcluster.core.settings import Declaration, declarations
from jaxcluster.envs.queue import workload
from jaxcluster.envs.queue.env import READING, QueueEnv
from jaxcluster.envs.queue.types import QueueParams, TraceParams
from jaxcluster.replay import window
from jaxcluster.replay.plan import Plan, Setting, nodes

OPTIONS = ("discipline", "fault_log", "fault_log_nodes", "gpus_per_node", *READING)
_MOST_SETTINGS = 256
_THOUSANDS = re.compile(r"\d,\d{3}|[\d,]+,0\d\d")  # 64,128 is a list
_DECLARED = declarations(QueueEnv) | declarations(TraceParams)


def _number(name: str, text: str, declared: Declaration) -> Any:
    try:
        value = number(text)
    except ValueError:
        raise UsageError(f"{flag(name)} must be a number, not {text!r}") from None
    declared.cast(flag(name), value)
    return value


def _count(name: str, text: str) -> int:
    return int(_number(name, text, dataclasses.replace(_DECLARED[name], default=1)))


def _rates(name: str, texts: list[str] | None, default: float) -> list[float]:
    parts = [part for text in texts or [str(default)] for part in text.split(",")]
    return list(dict.fromkeys(float(_number(name, part, _DECLARED[name])) for part in parts))


def _clusters(texts: list[str]) -> list[dict[str | None, int]]:
    clusters: list[dict[str | None, int]] = []
    for text in texts:
        parts = [part.strip() for part in text.split(",")]
        if _THOUSANDS.fullmatch(text):
            raise UsageError(f"--gpus {text} may be {text.replace(',', '')} or {text.replace(',', ' ')}; type one")
        if "=" not in text:
            clusters += [{None: _count("gpus", part)} for part in parts]
            continue
        pairs = [part.rpartition("=") for part in parts]
        if not all(name for name, _, _ in pairs) or len({name for name, _, _ in pairs}) < len(pairs):
            raise UsageError(f"--gpus by partition names each one once, as in a=160,b=16; not {text!r}")
        clusters.append({name: _count("gpus", gpus) for name, _, gpus in pairs})
    return clusters


def _find_trace(arguments: argparse.Namespace) -> str:
    """A flag with several values also takes in a trace that is typed after it."""
    for values in (arguments.gpus, arguments.load, arguments.fault_multiplier):
        for value in (values or [])[1:]:
            if arguments.trace is None and os.path.exists(value):
                values.remove(value)
                arguments.trace = value
    if arguments.trace is None:
        raise UsageError("name a trace that exists: jaxcluster replay TRACE --gpus N")
    return arguments.trace


def _queue_options(arguments: argparse.Namespace, run: dict[str, Any] | None) -> dict[str, Any]:
    """As typed, or else as the first trained agent among the policies had them."""
    stored = run["env"]["options"] if run and run["env"]["id"] == "Queue-v0" else {}
    discipline = arguments.discipline or stored.get("discipline", "rerank")
    return {
        "commit": _DECLARED["discipline"].cast("discipline", discipline) == "commit",
        "window": _DECLARED["window"].cast("window", stored.get("window", Plan.window)),
        "gpus_per_node": _count("gpus_per_node", arguments.gpus_per_node or str(Plan.gpus_per_node)),
        "seed": SEED.cast("seed", arguments.seed),
    }


def make_plan(arguments: argparse.Namespace, run: dict[str, Any] | None) -> tuple[Plan, list[str]]:
    """The plan, and what the user should be told of it. The flags are checked before the trace is read."""
    path, options = _find_trace(arguments), _queue_options(arguments, run)
    clusters, loads = _clusters(arguments.gpus or []), _rates("load", arguments.load, 1)
    multipliers = _rates("fault_multiplier", arguments.fault_multiplier, 0)
    if (count := max(len(clusters), 1) * len(loads) * len(multipliers)) > _MOST_SETTINGS:
        raise UsageError(f"these flags give {count:,} settings, and the limit is {_MOST_SETTINGS}")
    if arguments.fault_log and arguments.fault_multiplier:
        raise UsageError("--fault-multiplier scales the fault model, which --fault-log replaces; give one of them")
    if arguments.fault_log_nodes and not arguments.fault_log:
        raise UsageError("--fault-log-nodes has no effect without --fault-log")
    covered = arguments.fault_log_nodes and _count("fault_log_nodes", arguments.fault_log_nodes)
    typed = {name: value for name in declarations(QueueParams) if (value := getattr(arguments, name)) is not None}
    params = QueueParams(**typed)
    since, until = (
        None if text is None else window.Moment.parse(name, text)
        for name, text in (("--since", arguments.since), ("--until", arguments.until))
    )

    trace = workload.read(path, **{name: getattr(arguments, name) for name in READING})
    whole_origin = trace.origin
    trace, of_window = window.restrict(trace, since, until)
    source = workload.Workload.of(trace, arguments.oracle)
    notes = [workload.accounting(trace), *of_window, *source.notes]
    if not clusters:
        gpus, note = source.guess_gpus(np.ones(len(trace), bool))
        clusters, notes = [{None: gpus}], [*notes, note.replace("set gpus", "use --gpus")]
    partitions = set(trace.partition) - {""}
    if len(partitions) > 1 and any(None in cluster for cluster in clusters):
        notes.append(
            f"The trace's {len(partitions):,} partitions share one pool here. If they have GPUs of their own, "
            "give each its capacity, as in --gpus a=160,b=16."
        )
    outages = None
    if arguments.fault_log is not None:
        most = max(sum(nodes(gpus, options["gpus_per_node"]) for gpus in cluster.values()) for cluster in clusters)
        outages = workload.Outages.of(arguments.fault_log, covered, most, trace, trace.origin - whole_origin)
        notes += outages.notes
    notes.append(f"Node placement is ignored: a job starts whenever enough {trace.unit.upper()}s are free in all.")
    settings = tuple(Setting(*values) for values in itertools.product(clusters, loads, multipliers))
    return Plan(source, settings, params, outages, **options), notes
