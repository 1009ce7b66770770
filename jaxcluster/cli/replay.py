"""`jaxcluster replay`"""

import argparse
import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxcluster.cli import building, output, replay_plan, replay_tables, watch
from jaxcluster.cli.parsing import Parser, Settings, flag, number
from jaxcluster.core import files, machine, registry
from jaxcluster.core.errors import UsageError
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import declarations, plain_values
from jaxcluster.envs.queue import baselines
from jaxcluster.envs.queue.env import QueueEnv
from jaxcluster.envs.queue.types import QueueParams
from jaxcluster.replay import folder, series, summary, window
from jaxcluster.replay.plan import Plan
from jaxcluster.replay.simulate import simulate

_ID = "Queue-v0"


def configure(parser: Parser) -> None:
    several: dict[str, Any] = {"action": "extend", "nargs": "+"}
    parser.usage = "%(prog)s TRACE [--gpus N ...] [--policy NAME_OR_RUN] [options]"
    parser.epilog = (
        "Several values of --gpus, --load and --fault-multiplier give all their combinations. "
        "--half-life and --age-weight set the constants of fairshare and f1."
    )
    parser.add_argument("trace", nargs="?", metavar="TRACE", help="a job trace, such as an export from sacct")
    parser.add_argument(
        "--gpus", metavar="N", help="or a=160,b=16 by partition (default: what the trace says or needs)", **several
    )
    parser.add_argument(
        "--policy",
        action="append",
        metavar="NAME_OR_RUN",
        help="a baseline, pretrained, a run folder or module:object; repeat it for more (default: all baselines)",
    )
    parser.add_argument("--load", metavar="X", help="jobs arrive this many times as fast (default 1)", **several)
    parser.add_argument(
        "--fault-multiplier", metavar="X", help="the rate of node faults, over a real cluster's (default 0)", **several
    )
    parser.add_argument("--since", metavar="TIME", help="leave out jobs that arrive before this date, or these seconds")
    parser.add_argument("--until", metavar="TIME", help="leave out jobs that arrive from then on")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write a row for each setting, policy and job")
    parser.add_argument("--out", type=Path, metavar="DIR", help="also keep the results in a new folder, for `report`")
    for name in replay_plan.OPTIONS:
        parser.add_argument(flag(name), help=declarations(QueueEnv)[name].help)
    for name, declared in declarations(QueueParams).items():
        parser.add_argument(flag(name), type=number, metavar="S", help=f"{declared.help} (default {declared.default})")
    parser.add_argument("--oracle", action="store_true", help=declarations(QueueEnv)["oracle"].help)
    parser.add_argument("--seed", type=number, default=0, help="of the faults and of random choices (default 0)")
    parser.add_argument("--greedy", action="store_true", help="trained agents make each choice by its likeliest option")
    parser.add_argument("--network", metavar="MODULE:OBJECT", help="for a run with a network of its own")


def _policies(arguments: argparse.Namespace, plan: Plan, constants: dict[str, Any]) -> dict[str, Policy]:
    ours = baselines.by_name(plan.commit, plan.source.oracle)
    names = list(dict.fromkeys(arguments.policy or ours))
    if plan.commit and "easy" in names:
        raise UsageError("easy needs the discipline rerank: under commit the chosen job blocks all others")
    env = registry.make(_ID, window=plan.window, discipline="commit" if plan.commit else "rerank")
    found = building.policies(names, env, arguments.greedy, arguments.network)
    policies: dict[str, Any] = {name: ours.get(name, policy) for name, policy in found.items()}
    for constant, value in constants.items():
        owners = [name for name in policies if name in ours and constant in declarations(ours[name])]
        if not owners:
            raise UsageError(f"{flag(constant)} has no effect on the policies that were named")
        policies |= {name: policies[name].replace(**{constant: value}) for name in owners}
    return policies


def _advantage(policy: Policy, plan: Plan) -> str:
    if plan.source.oracle and not policy.privileged:
        return baselines.Sjf(oracle=True).advantage
    return policy.advantage


def _prepare_csv(arguments: argparse.Namespace) -> None:
    for given in filter(None, (arguments.trace, arguments.fault_log)):
        if arguments.csv.exists() and os.path.exists(given) and arguments.csv.samefile(given):
            raise UsageError(f"--csv would overwrite {given}")
    files.prepare_output(arguments.csv)


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    machine.step_on_one_thread()
    constants = settings.claim({"half_life": 0.0, "age_weight": 0.0})
    settings.refuse_the_rest()
    if arguments.out:
        folder.require_empty(arguments.out, arguments.csv)

    status = "starting"

    def tell(latest: str) -> None:
        nonlocal status
        status = latest

    def tidy() -> None:
        for path in filter(None, (arguments.csv, arguments.out and arguments.out / folder.FILE)):
            with contextlib.suppress(OSError):
                files.partial_of(path).unlink()
        os.write(2, b"\nstopped; run the same command to start again\n")

    with watch.watched(lambda: status, tidy), output.working():
        report = _replay(arguments, constants, tell)
    (output.print_json if arguments.json else replay_tables.print_report)(report)
    if arguments.json:
        output.note("\n".join(report["notes"]))
    return 0


def _replay(arguments: argparse.Namespace, constants: dict[str, Any], tell: Callable[[str], None]) -> dict[str, Any]:
    def progress(share: float, backlog: int) -> None:
        tell(f"{share:.0%} of the jobs have finished; up to {backlog:,} wait or run")

    tell("reading the trace")
    plan, notes = replay_plan.make_plan(arguments, building.trained_on(arguments.policy or []))
    policies = _policies(arguments, plan, constants)
    if arguments.csv:
        _prepare_csv(arguments)
    with folder.claimed(arguments.out, arguments.csv) if arguments.out else contextlib.nullcontext():
        output.note(f"replaying {len(plan.source.trace):,} jobs under {', '.join(policies)}")
        tell("compiling")
        schedules = dict(zip(policies, simulate(plan, list(policies.values()), progress), strict=True))
        tell("writing the results")
        report = _report(arguments.trace, plan, policies, notes, summary.summarize(plan, schedules))
        if arguments.csv:
            files.write_csv(arguments.csv, summary.JOB_COLUMNS, summary.job_rows(plan, schedules))
        if arguments.out:
            folder.write(arguments.out, report, series.of(plan, schedules))
            output.note(f"the results are in {arguments.out}; `jaxcluster report` makes a page of them")
    return report


def _report(
    path: str, plan: Plan, policies: dict[str, Policy], notes: list[str], entries: list[dict[str, Any]]
) -> dict[str, Any]:
    trace = plan.source.trace
    advantages = {name: _advantage(policy, plan) for name, policy in policies.items()}
    return {
        "trace": {"path": path, "format": trace.format, "unit": trace.unit, "rows": trace.rows}
        | {"jobs": len(trace), "skipped": dict(trace.skipped), "cut": trace.cut},
        "window": window.bounds(trace),
        "discipline": "commit" if plan.commit else "rerank",
        "params": plain_values(plan.params),
        "faults": plan.faulty,
        "seed": plan.seed,
        "notes": notes,
        "oracles": [name for name, advantage in advantages.items() if advantage.startswith("oracle")],
        "policies": entries[0]["policies"],
        "settings": entries,
    }
