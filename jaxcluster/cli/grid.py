"""`jaxcluster evaluate --grid`: policies at every point of a grid of parameters and of their own constants."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxcluster.cli import comparison, output
from jaxcluster.cli.parsing import number
from jaxcluster.core import files
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, unknown
from jaxcluster.core.evaluation import SEED, evaluate_points
from jaxcluster.core.metrics import CHARGED, UNFINISHED, figures, left_jobs
from jaxcluster.core.policy import Policy
from jaxcluster.core.registry import options_of
from jaxcluster.core.settings import Params, declarations, plain_values
from jaxcluster.core.statistics import summarize

MAX_POINTS = 100_000
_ROWS = 40

Axes = dict[str, list[Any]]


def _traced(settings: Any) -> dict[str, Any]:
    values = plain_values(settings) if isinstance(settings, Params) else {}
    return {name: value for name, value in values.items() if not declarations(settings)[name].static}


def _values(name: str, text: str) -> list[Any]:
    try:
        if ":" not in text:
            flags = {"true": True, "false": False}
            return [flags[word] if word in flags else number(word) for word in map(str.strip, text.lower().split(","))]
        first, last, count = text.split(":")
        if 2 <= int(count) <= MAX_POINTS and math.isfinite(float(last) - float(first)):
            return [float(f"{value:.7g}") for value in np.linspace(float(first), float(last), int(count))]
    except ValueError:
        pass
    raise UsageError(f"--grid takes {name}=A,B,C or {name}=FIRST:LAST:COUNT (2 to {MAX_POINTS:,}), not {text!r}")


def read_axes(texts: Sequence[str], env: Environment, params: Any, policies: Mapping[str, Policy]) -> Axes:
    axes: Axes = {}
    for text in texts:
        name, _, values = text.partition("=")
        name = name.replace("-", "_")
        owners = [params] if name in _traced(params) else [one for one in policies.values() if name in _traced(one)]
        if name in options_of(env):
            raise UsageError(f"{name} is static, so it cannot be part of one compiled grid; evaluate each value alone")
        if not owners:
            known = [known for owner in (params, *policies.values()) for known in _traced(owner)]
            raise unknown("parameter or constant of these policies", name, known)
        if name in axes:
            raise UsageError(f"--grid has {name} twice")
        axes[name] = _values(name, values)
        if len(set(axes[name])) < len(axes[name]):
            raise UsageError(f"--grid lists a value of {name} twice")
        for owner in owners:
            if not isinstance(declarations(owner)[name].default, bool) and bool in map(type, axes[name]):
                raise UsageError(f"{name} must be a number, not true or false")
            declarations(owner)[name].cast(name, axes[name])
    if (points := math.prod(map(len, axes.values()))) > MAX_POINTS:
        raise UsageError(f"the grid has {points:,} points, and the limit is {MAX_POINTS:,}")
    return axes


def _points(axes: Axes) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def play(env: Environment, params: Any, policies: Mapping[str, Policy], axes: Axes, episodes: int, seed: int) -> Any:
    """A row for each policy and point; and the best constants at each point of the parameters, scored afresh."""
    conditions = {name: values for name, values in axes.items() if name in _traced(params)}
    rows, tuned = [], []
    for name, policy in policies.items():
        constants = {key: values for key, values in axes.items() if key not in conditions and key in _traced(policy)}
        cases = list(itertools.product(_points(conditions), _points(constants)))
        output.note(f"evaluating {name} at {len(cases):,} point(s), on {episodes:,} episodes each")
        own: list[dict[str, Any]] = [
            {"policy": name, "settings": condition | constant, "metrics": figures(result.columns())}
            for (condition, constant), result in zip(
                cases, evaluate_points(env, policy, params, cases, episodes, seed), strict=True
            )
        ]
        rows += own
        if cut := sum(left_jobs(point["metrics"]) for point in own):
            output.note(f"warning: {name} left jobs unfinished at {cut:,} of {len(own):,} point(s); {CHARGED}")
        if not constants:
            continue
        shipped, each = {key: _traced(policy)[key] for key in constants}, len(_points(constants))
        for first in range(0, len(cases), each):
            index = max(range(first, first + each), key=lambda index: own[index]["metrics"]["return"]["mean"])
            (condition, best), fresh_seed = cases[index], (seed + 1) % (int(SEED.high) + 1)
            pair = [(condition, best), (condition, shipped)]
            after, before = evaluate_points(env, policy, params, pair, episodes, fresh_seed, len(cases))
            gain = summarize(after.returns.astype(float) - before.returns)
            fresh = {"seed": fresh_seed, "return": summarize(after.returns), "gain": gain}
            if UNFINISHED in after.metrics:
                fresh[UNFINISHED] = summarize(after.metrics[UNFINISHED])
                if after.metrics[UNFINISHED].any() or before.metrics[UNFINISHED].any():
                    where = output.settings(condition | best)
                    output.note(f"warning: the fresh episodes of {name} at {where} left jobs unfinished; {CHARGED}")
            tuned.append({"policy": name, "settings": condition | best, "fresh": fresh})
    return {**comparison.heading(env, params, episodes, seed), "grid": axes, "points": rows, "tuned": tuned}


def write_csv(path: Path, report: Mapping[str, Any]) -> None:
    metrics = [name for name in report["points"][0]["metrics"] if name != "return"]
    rows = (
        [
            point["policy"],
            *map(point["settings"].get, report["grid"]),
            *point["metrics"]["return"].values(),
            *(point["metrics"][name]["mean"] for name in metrics),
        ]
        for point in report["points"]
    )
    files.write_csv(path, ["policy", *report["grid"], "return", "return_low", "return_high", *metrics], rows)


def _return(scores: Mapping[str, Any]) -> str:
    return "(jobs unfinished) " * left_jobs(scores) + comparison.cell(scores["return"])


def print_report(report: Mapping[str, Any]) -> None:
    axes, table = list(report["grid"]), dict[tuple[str, ...], dict[str, str]]()
    comparison.print_heading({**report, "params": {k: v for k, v in report["params"].items() if k not in axes}})

    def labels(entry: Mapping[str, Any]) -> tuple[str, ...]:
        return tuple(output.value(entry["settings"].get(name, "")) for name in axes)

    for point in report["points"]:
        table.setdefault(labels(point), {})[point["policy"]] = _return(point["metrics"])
    names = list(dict.fromkeys(point["policy"] for point in report["points"]))
    rows = [[*place, *(cells.get(name, "") for name in names)] for place, cells in table.items()]
    output.print_table([*axes, *names], rows[:_ROWS], left=())
    if len(rows) > _ROWS:
        print(f"and {len(rows) - _ROWS:,} more; --csv and --json have them all\n")
    if report["tuned"]:
        print(f"The best constants, on fresh episodes (seed {report['tuned'][0]['fresh']['seed']})\n")
        rows = [
            [
                one["policy"],
                *labels(one),
                _return(one["fresh"]),
                comparison.cell(one["fresh"]["gain"], "+"),
            ]
            for one in report["tuned"]
        ]
        output.print_table(["policy", *axes, "return", "minus its own constants, paired"], rows)
