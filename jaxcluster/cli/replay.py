"""`jaxcluster replay`"""

import argparse
import contextlib
import dataclasses
import functools
import os
import re
from pathlib import Path
from typing import Any

from jaxcluster.analysis.replay import replay_trace
from jaxcluster.cli import output, watch
from jaxcluster.cli.parsing import Parser, Settings, flag, number
from jaxcluster.core import files, machine
from jaxcluster.core.errors import UsageError, with_flags
from jaxcluster.core.settings import declarations
from jaxcluster.envs.queue.env import READING, QueueEnv
from jaxcluster.envs.queue.types import QueueParams
from jaxcluster.replay import chance, findings, folder
from jaxcluster.replay.arguments import Cluster
from jaxcluster.replay.result import ReplayResult
from jaxcluster.replay.slurm.policy import Slurm
from jaxcluster.workloads.traces import sacctmgr, sinfo

_OPTIONS = ("discipline", "fault_log", "fault_log_nodes", "gpus_per_node", *READING)
_PASSED_ON = (
    *_OPTIONS,
    *declarations(QueueParams),
    "since",
    "until",
    "oracle",
    "seed",
    "greedy",
    "network",
    "csv",
    "out",
    *("nodes", "qos", "backfill_depth", "fair_share", "seeds", "target_wait", "target_of"),
)
_SEVERAL = ("gpus", "load", "fault_multiplier", "user_cap", "max_time")
_THOUSANDS = re.compile(r"\d,\d{3}|[\d,]+,0\d\d")  # 64,128 is a list


def configure(parser: Parser) -> None:
    several: dict[str, Any] = {"action": "extend", "nargs": "+"}
    parser.usage = "%(prog)s TRACE [--gpus N ...] [--policy NAME_OR_RUN] [options]"
    parser.epilog = (
        "Several values of --gpus, --load, --fault-multiplier, --user-cap and --max-time give all their combinations. "
        "A LENGTH is seconds, or 10m, 4h, 2d or 1-12:00:00. "
        "--half-life sets the constant of fairshare and of --fair-share, and --age-weight that of f1."
    )
    parser.add_argument("trace", nargs="?", metavar="TRACE", help="a job trace, such as an export from sacct")
    parser.add_argument(
        "--gpus", metavar="N", help="or a=160,b=16 by partition (default: what the trace says or needs)", **several
    )
    parser.add_argument(
        "--policy",
        action="append",
        metavar="NAME_OR_RUN",
        help="slurm, a baseline, pretrained, a run folder or module:object; repeat it for more "
        "(default: all baselines, and slurm if one of its flags is given)",
    )
    _add_what_ifs(parser, several)
    parser.add_argument("--load", metavar="X", help="jobs arrive this many times as fast (default 1)", **several)
    parser.add_argument(
        "--fault-multiplier", metavar="X", help="the rate of node faults, over a real cluster's (default 0)", **several
    )
    parser.add_argument("--since", metavar="TIME", help="leave out jobs that arrive before this date, or these seconds")
    parser.add_argument("--until", metavar="TIME", help="leave out jobs that arrive from then on")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write a row for each setting, policy and job")
    parser.add_argument("--out", type=Path, metavar="DIR", help="also keep the results in a new folder, for `report`")
    for name in _OPTIONS:
        parser.add_argument(flag(name), help=declarations(QueueEnv)[name].help)
    for name, declared in declarations(QueueParams).items():
        parser.add_argument(flag(name), type=number, metavar="S", help=f"{declared.help} (default {declared.default})")
    parser.add_argument("--oracle", action="store_true", help=declarations(QueueEnv)["oracle"].help)
    parser.add_argument("--seed", type=number, default=0, help="of the faults and of random choices (default 0)")
    parser.add_argument("--greedy", action="store_true", help="trained agents make each choice by its likeliest option")
    parser.add_argument("--network", metavar="MODULE:OBJECT", help="for a run with a network of its own")


def _add_what_ifs(parser: Parser, several: dict[str, Any]) -> None:
    def add(name: str, metavar: str, help: str, **details: Any) -> None:
        parser.add_argument(name, metavar=metavar, help=help.replace("%", "%%"), **details)

    add("--nodes", "FILE", f"the real cluster, from: {sinfo.EXPORT}")
    add("--qos", "FILE", f"priorities and limits for slurm, from: {sacctmgr.EXPORT}")
    add("--real-gpus", "N", "the real cluster's size, in place of --nodes (default: what the trace says or needs)")
    add("--user-cap", "N", "the most GPUs that a user may hold under slurm; none leaves it as it is", **several)
    add("--max-time", "LENGTH", "the longest time limit under slurm, or none; longer jobs run in pieces", **several)
    add("--target-wait", "LENGTH", "search for the fewest GPUs with which 95% of the jobs wait at most this")
    add("--target-of", "FIGURE", "p95 or mean: the figure that is to meet --target-wait (default p95)")
    add("--backfill-depth", "N", f"blocked jobs for which slurm reserves (default {Slurm.backfill_depth})", type=number)
    parser.add_argument("--fair-share", action="store_true", help="slurm takes first the user who has used least")
    add("--seeds", "N", f"seeds of the fault model, which give an interval (default {chance.SEEDS})", type=number)


def _number(name: str, text: str) -> Any:
    try:
        return number(text)
    except ValueError:
        raise UsageError(f"{flag(name)} must be a number, not {text!r}") from None


def _clusters(texts: list[str]) -> list[Cluster]:
    clusters: list[Cluster] = []
    for text in texts:
        if _THOUSANDS.fullmatch(text):
            raise UsageError(f"--gpus {text} may be {text.replace(',', '')} or {text.replace(',', ' ')}; type one")
        clusters += [text] if "=" in text else [_number("gpus", part.strip()) for part in text.split(",")]
    return clusters


def _find_trace(arguments: argparse.Namespace) -> str:
    """A flag with several values also takes in a trace that is typed after it."""
    for values in (getattr(arguments, name) for name in _SEVERAL):
        for value in (values or [])[1:]:
            if arguments.trace is None and os.path.exists(value):
                values.remove(value)
                arguments.trace = value
    if arguments.trace is None:
        raise UsageError("name a trace that exists: jaxcluster replay TRACE --gpus N")
    return arguments.trace


def _keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `replay_trace` that were typed."""
    given = {"trace": _find_trace(arguments), "policies": arguments.policy}
    given |= {name: getattr(arguments, name) for name in _PASSED_ON}
    given["gpus"] = arguments.gpus and _clusters(arguments.gpus)
    for name in ("load", "fault_multiplier"):
        texts = getattr(arguments, name)
        given[name] = texts and [_number(name, part) for text in texts for part in text.split(",")]
    if (real := arguments.real_gpus) is not None:
        given["real_gpus"] = real if "=" in real else _number("real_gpus", real)
    for name, read in ("user_cap", functools.partial(_number, "user_cap")), ("max_time", str):
        texts = getattr(arguments, name)
        given[name] = texts and [None if text.lower() == "none" else read(text) for text in texts]
    for name in ("gpus_per_node", "fault_log_nodes"):
        given[name] = _number(name, given[name]) if given[name] else None
    given["discipline"] = given["discipline"] or None
    return {name: value for name, value in given.items() if value is not None}


def _print(result: ReplayResult, as_json: bool) -> None:
    if as_json:
        notes = [with_flags(note) for note in result.notes]
        output.print_json(result.as_dict() | {"notes": notes})
        output.note("\n".join([*map(with_flags, findings.verdict_lines(result.as_dict())), *notes]))
        return
    output.print_tables(dataclasses.replace(table, title=with_flags(table.title)) for table in result.tables())


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    machine.step_on_one_thread()
    constants = settings.claim({"half_life": 0.0, "age_weight": 0.0})
    settings.refuse_the_rest()
    status = "starting"

    def progress(latest: str) -> None:
        nonlocal status
        status = latest

    def tidy() -> None:
        for path in filter(None, (arguments.csv, arguments.out and arguments.out / folder.FILE)):
            with contextlib.suppress(OSError):
                files.partial_of(path).unlink()
        os.write(2, b"\nstopped; run the same command to start again\n")

    with watch.watched(lambda: status, tidy), output.working():
        result = replay_trace(**_keywords(arguments), **constants, log=output.note, progress=progress)
    if arguments.out:
        output.note(f"the results are in {arguments.out}; `jaxcluster report` makes a page of them")
    _print(result, arguments.json)
    return 0
