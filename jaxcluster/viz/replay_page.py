"""The page of a replay."""

import collections
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxcluster.core.errors import with_flags
from jaxcluster.core.tables import Table
from jaxcluster.replay import findings, folder
from jaxcluster.replay.words import conditions, duration, plain, title
from jaxcluster.viz import canvas
from jaxcluster.viz.page import Page

Entry = Mapping[str, Any]

_DETAILED, _MOST_CURVES, _USERS = 12, 12, 10
_DAY = 86400
_TIMES = {"0": 0, "10 s": 10, "1 min": 60, "10 min": 600, "1 h": 3600, "6 h": 21600, "1 d": _DAY, "7 d": 7 * _DAY}
_TIMES |= {"30 d": 30 * _DAY, "1 y": 365 * _DAY, "10 y": 3650 * _DAY}
_AXES = {"gpus": "{unit}s", "load": "arrival rate, over the trace's", "fault_multiplier": "fault multiplier"}
_AXES |= {"user_cap": "most {unit}s a user", "max_time": "longest time limit"}
_FIXED = {"gpus": "{} {unit}s", "load": "arrivals x{}", "fault_multiplier": "faults x{}"}
_FIXED |= {"user_cap": "cap {}", "max_time": "time limit {}"}


def _wait_scale(axes: Any, axis: str, least: float, most: float) -> None:
    """Logarithmic, but for a stretch that holds 0. It runs between the two round times that enclose the waits."""
    getattr(axes, f"set_{axis}scale")("symlog", linthresh=10, linscale=0.5)
    getattr(axes, f"set_{axis}ticks")(list(_TIMES.values()), list(_TIMES))
    low = max((time for time in _TIMES.values() if time < least), default=-1)
    axes.set(**{f"{axis}lim": (low, 1.1 * min((time for time in _TIMES.values() if time > most), default=most))})
    axes.minorticks_off()


def _what_ifs(entries: Sequence[Entry]) -> list[tuple[str, list[Entry]]]:
    """Each quantity that varies, with the settings that differ in it alone, in its order. No limit comes last."""
    curves: dict[tuple[Any, ...], list[Entry]] = collections.defaultdict(list)
    for varied in _AXES:
        for entry in sorted(entries, key=lambda entry: (entry.get(varied) is None, entry.get(varied) or 0)):
            pools = [(name, varied == "gpus" or pool["gpus"]) for name, pool in entry["partitions"].items()]
            curves[varied, *(entry.get(name) for name in _AXES if name != varied), *pools].append(entry)
    return [(key[0], alike) for key, alike in curves.items() if len({entry.get(key[0]) for entry in alike}) > 1]


def _value(name: str, entry: Entry) -> str:
    value = entry.get(name)
    return "unchanged" if value is None else duration(value) if name == "max_time" else f"{value:,g}"


def _curve(axes: Any, values: Sequence[float], waits: Sequence[float], index: int) -> Any:
    return axes.plot(values, waits, **canvas.line_style(index), marker="os^vDPX"[index % 7])[0]


def _draw_what_if(axes: Any, varied: str, alike: Sequence[Entry], figure: str, labels: Mapping[str, str]) -> Any:
    """Limits are evenly spaced, since one of them may have no value. Gives the legend."""
    evenly = varied in ("user_cap", "max_time")
    values, legend = list(range(len(alike))) if evenly else [entry[varied] for entry in alike], {}
    for index, (name, label) in enumerate(labels.items()):
        scores = [entry["policies"][name] for entry in alike]
        legend[label] = _curve(axes, values, [findings.typical(one, figure) for one in scores], index)
        for value, one in zip(values, scores, strict=True):
            if seeds := one.get("over_seeds"):
                axes.vlines(value, seeds[figure]["low"], seeds[figure]["high"], legend[label].get_color(), alpha=0.5)
    if evenly or len(values) <= 8:
        axes.set_xticks(values, [_value(varied, entry) for entry in alike])
    return legend


def _what_if(page: Page, record: Entry, labels: Mapping[str, str], unit: str) -> None:
    entries = record["settings"]
    page.heading("What if")
    if curves := _what_ifs(entries)[:_MOST_CURVES]:
        varying = [name for name in _AXES if len({entry.get(name) for entry in entries}) > 1]
        scores = [one for _, alike in curves for entry in alike for one in entry["policies"].values()]
        waits = [findings.typical(one, figure) for one in scores for figure in findings.FIGURES]
        with page.charts(
            "The mean wait and its 95th percentile by setting", 2 * len(curves), 2.9, across=2
        ) as all_axes:
            for axes, ((varied, alike), figure) in zip(
                all_axes, itertools.product(curves, findings.FIGURES), strict=True
            ):
                legend = _draw_what_if(axes, varied, alike, figure, labels)
                _wait_scale(axes, "y", min(waits), max(waits))
                fixed = [_FIXED[name].format(_value(name, alike[0]), unit=unit) for name in varying if name != varied]
                axes.set(xlabel=_AXES[varied].format(unit=unit), ylabel=findings.FIGURES[figure])
                axes.set_title(", ".join(fixed), loc="left")
            canvas.legend(axes.figure, legend, loc="outside right upper")
    for figure, words in findings.FIGURES.items():
        page.table([words, *labels.values()], findings.by_setting(entries, figure, unit))


def _show(page: Page, tables: Sequence[Table]) -> None:
    for table in tables:
        if table.title:
            page.paragraph(table.title)
        page.table(table.header, table.rows, table.left)


def _target(page: Page, record: Entry, unit: str) -> None:
    target = record["target"]
    page.heading(f"How many {unit}s")
    _show(page, findings.target_tables(record))
    searches = [search for search in target["searches"] if search["tried"]][:_MOST_CURVES]
    if not searches:
        return
    waits = [target["wait"], *(one[x] for search in searches for one in search["tried"] for x in findings.FIGURES)]
    with page.charts("The waits at each size that the search tried", 2, 2.9) as all_axes:
        for axes, (figure, words) in zip(all_axes, findings.FIGURES.items(), strict=True):
            legend = {}
            for index, search in enumerate(searches):
                sizes, own = ([one[name] for one in search["tried"]] for name in ("gpus", figure))
                legend[", ".join([search["policy"], *conditions(search)])] = _curve(axes, sizes, own, index)
            if figure == target["of"]:
                goal = axes.axhline(target["wait"], color=canvas.GREY, linestyle=":")
            _wait_scale(axes, "y", min(waits), max(waits))
            axes.set(xlabel=f"{unit}s", ylabel=words)
        canvas.legend(axes.figure, legend | {"the target": goal}, loc="outside right upper")


def _draw_series(waits: Any, use: Any, series: Entry, labels: Mapping[str, str], real: bool) -> None:
    def distribution(quantiles: Sequence[float], **style: Any) -> Any:
        return waits.plot(quantiles, np.linspace(0, 100, len(quantiles)), drawstyle="steps-post", **style)[0]

    unit, length = ("days", _DAY) if series["span"] > 4 * _DAY else ("hours", 3600)
    legend, longest = {}, 0
    for index, (name, label) in enumerate(labels.items()):
        curves, style = series["policies"][name], canvas.line_style(index)
        legend[label], longest = distribution(curves["wait"], **style), max(longest, *curves["wait"])
        edges = np.linspace(0, series["span"] / length, len(curves["utilization"]) + 1)
        use.stairs(100 * np.array(curves["utilization"]), edges, baseline=None, linewidth=1, **style)
    if recorded := real and series.get("recorded_wait"):
        legend["recorded in the trace"] = distribution(recorded, color=canvas.GREY, linestyle=":", linewidth=2)
    _wait_scale(waits, "x", 0, max([longest, *(recorded or ())]))
    waits.set(xlabel="wait", ylabel="jobs started within it (%)", ylim=(0, 102))
    use.set(xlabel=unit, ylabel="utilisation (%)", xlim=(0, series["span"] / length), ylim=(0, None))
    canvas.legend(waits.figure, legend, loc="outside right upper")


def _scores(page: Page, entry: Entry, labels: Mapping[str, str], faults: bool) -> None:
    def waits(scores: Entry) -> list[str]:
        times = [duration(scores["wait"][name]) for name in ("mean", "median", "p95", "max")]
        return [*times, f"{scores['bounded_slowdown']['mean']:,.2f}"]

    others = {"utilization_rate": ("utilisation", ".1%")}
    if faults:
        others |= {"goodput": ("goodput", ".1%"), "faults": ("faults", ",.0f"), "restarts": ("restarts", ",.0f")}
    if any(scores["unfinished_jobs"]["mean"] for scores in entry["policies"].values()):
        others["unfinished_jobs"] = ("unfinished jobs", ",.0f")
    rows = [
        [labels[name], *waits(scores), *(format(scores[key]["mean"], form) for key, (_, form) in others.items())]
        for name, scores in entry["policies"].items()
    ]
    if recorded := findings.shows_recorded(entry) and entry.get("recorded"):
        part = (
            "" if recorded["jobs"] == (entry.get("scored_jobs") or entry["jobs"]) else f" ({recorded['jobs']:,} jobs)"
        )
        rows.append([f"recorded in the trace{part}", *waits(recorded), *[""] * len(others)])
    page.table(
        ["policy", "mean wait", "median", "95%", "longest", "slowdown", *(name for name, _ in others.values())], rows
    )


def _groups(page: Page, heading: str, groups: Sequence[Entry], labels: Mapping[str, str], real: bool) -> None:
    recorded = real and any(group.get("recorded_wait") is not None for group in groups)
    rows = [
        [plain(group["name"]), f"{group['jobs']:,}", *(duration(group["wait"][name]) for name in labels)]
        + [duration(group.get("recorded_wait"))] * recorded
        for group in groups
    ]
    page.heading(heading, level=3)
    page.table(["", "jobs", *labels.values(), *["recorded"] * recorded], rows)


def _setting(page: Page, entry: Entry, labels: Mapping[str, str], unit: str, faults: bool) -> None:
    page.heading(title(entry, unit))
    load, real = entry.get("offered_load"), findings.shows_recorded(entry)
    page.paragraph(f"{entry['jobs']:,} jobs" + ("." if load is None else f"; offered load {load:.3g}."))
    if entry["never_queues"] and not findings.queues_on_nodes(entry):
        page.caution(f"The jobs never need more {unit}s at once than there are, so the policy hardly matters.")
    elif (load or 0) > 1:
        page.caution("More work arrives than can be done meanwhile, so the waits depend on the trace's length.")
    if left_out := entry["too_large"] + entry["other_partition"]:
        held = f", with {share:.0%} of the {unit} time," if (share := entry.get("left_out_share")) else ""
        page.caution(f"{left_out:,} jobs{held} are too large or of other partitions, and are in no figure.")
    for caution in findings.cautions(entry, unit):
        page.caution(caution)
    _show(page, findings.seed_tables(entry))
    _scores(page, entry, labels, faults)
    _show(page, findings.cause_tables(entry, unit))
    with page.charts("The distribution of waits, and utilisation over time", 2, 2.6, across=1) as (waits, use):
        _draw_series(waits, use, entry["series"], labels, real)
    _groups(page, f"Mean wait by size, in {unit}s", entry["by_size"], labels, real)
    if users := entry["by_user"]:
        some = f" (largest {_USERS} of {entry['users']:,})" if len(users) > _USERS else ""
        _groups(page, f"Mean wait by user{some}", users[:_USERS], labels, real)


def build(path: Path) -> Page:
    record = folder.read(path)
    page, entries = Page(f"Replay of {Path(record['trace']['path']).name}"), record["settings"]
    labels = {name: name + " (oracle)" * (name in record["oracles"]) for name in entries[0]["policies"]}
    unit = canvas.printable(record["trace"]["unit"].upper(), 12)
    oracle = "An oracle reads each job's true run time, which a real scheduler does not know."
    if verdict := [with_flags(line) for line in findings.verdict_lines(record)]:
        page.caution(verdict[0])
        page.paragraph(" ".join(verdict[1:]))
        _show(page, findings.verdict_tables(record))
    page.notes([*record["notes"], f"The discipline is {record['discipline']}.", *[oracle] * bool(record["oracles"])])
    if record.get("target"):
        _target(page, record, unit)
    if len(entries) > 1:
        _what_if(page, record, labels, unit)
    if len(entries) > _DETAILED:
        page.caution(f"Only the first {_DETAILED} of the {len(entries)} settings are shown in detail below.")
    for entry in entries[:_DETAILED]:
        _setting(page, entry, labels, unit, record["faults"])
    return page
