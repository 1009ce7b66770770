"""A sweep's plan, ranking and comparisons as text."""

from collections.abc import Mapping
from typing import Any

from jaxcluster.agents.sweeps.results import FEW_SEEDS, UNEQUAL_TASKS, Results, seeds_in_words
from jaxcluster.cli import output

_ROWS = 20


def _number(value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{value:{sign}.{3 if abs(value) < 10 else 1}f}"


def _interval(figure: Mapping[str, Any], sign: str = "") -> str:
    return "none" if figure["low"] is None else f"{_number(figure['low'], sign)} to {_number(figure['high'], sign)}"


def _more(total: int, where: str) -> None:
    if total > _ROWS:
        print(f"and {total - _ROWS:,} more, {where}\n")


def print_plan(plan: Mapping[str, Any]) -> None:
    seeds, known = plan["seeds"], plan["configurations"]
    print(
        f"{plan['members']:,} members ({plan['members'] // len(seeds):,} configurations x {len(seeds):,} seeds), "
        f"{plan['compiles']:,} compile(s), estimated memory {plan['memory_bytes'] / 1e6:,.1f} MB on each device"
    )
    if len(known) * len(seeds) < plan["members"]:
        print(f"Optuna has chosen {len(known)} configurations so far; later ones may need more compiles.")
    print()
    rows = [
        [str(number), f"{number * len(seeds)}-{(number + 1) * len(seeds) - 1}", *map(output.value, varied.values())]
        for number, varied in enumerate(known[:_ROWS])
    ]
    output.print_table(["configuration", "members", *known[0]], rows, left=())
    _more(len(known), "which --json lists")
    counts = ("members", "devices", "members_per_device", "batches")
    rows = [
        [
            *(f"{group[name]:,}" for name in counts),
            f"{group['bytes_per_device'] / 1e6:,.1f}",
            output.settings(group["settings"]),
        ]
        for group in plan["groups"]
    ]
    output.print_table(
        ["members", "devices", "on each", "batches", "MB on each", "shared by this compile"], rows, left=(5,)
    )


def print_summary(summary: Mapping[str, Any], results: Results) -> None:
    ranking, winner, score = summary["ranking"], summary["winner"], summary["score"]
    played = f"{score['episodes']:,} episodes of seed {score['seed']}"
    print(f"{score['metric']} on {played}; 95% intervals over training seeds\n")
    rows = [
        [
            str(entry["configuration"]),
            *map(output.value, entry["settings"].values()),
            seeds_in_words(entry),
            _number(entry["mean"]),
            _number(entry["iqm"]),
            _interval(entry),
        ]
        for entry in ranking[:_ROWS]
    ]
    output.print_table(["configuration", *ranking[0]["settings"], "seeds", "mean", "IQM", "interval"], rows, left=())
    _more(len(ranking), f"in {results.folder.summary_table}")
    if winner is not None:
        fresh = winner["fresh"]
        print(
            f"Best: configuration {winner['configuration']}. On fresh episodes (seed {score['seed'] + 1}) it scores "
            f"{_number(fresh['mean'])}, interval over seeds and episodes {_interval(fresh)}."
        )
        if len(ranking) > 1 and ranking[1]["seeds"]:
            print_comparison(results.compare(winner["configuration"], ranking[1]["configuration"]))
        if winner["seeds"] < FEW_SEEDS:
            output.note(f"warning: with {winner['seeds']} seed(s) the ranking is rough; use at least {FEW_SEEDS}")
    if diverged := sum(entry["diverged"] for entry in ranking):
        output.note(f"warning: {diverged:,} member(s) diverged, and their configurations rank last")
    if not summary["same_task"]:
        output.note(f"warning: {UNEQUAL_TASKS}")
    print(f"A row for each member is in {results.folder.results}")


def print_comparison(comparison: Mapping[str, Any]) -> None:
    (first, second), difference = comparison["configurations"], comparison["difference"]
    unclear = difference["low"] is not None and difference["low"] <= 0 <= difference["high"]
    print(
        f"Configuration {first} minus {second}: {_number(difference['mean'], '+')} in {comparison['metric']}, "
        f"95% interval over seeds and episodes {_interval(difference, '+')}." + " They cannot be told apart." * unclear
    )
