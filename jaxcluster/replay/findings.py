"""What a replay found, in sentences and small tables, for the terminal and the page alike.

A stored folder of release 0.1 has none of these figures, so they are looked up with `get`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jaxcluster.core.errors import argument
from jaxcluster.core.tables import Table
from jaxcluster.replay.schedule import CAUSES
from jaxcluster.replay.verdict import CLOSE
from jaxcluster.replay.words import conditions, duration, plain, title

Record = Mapping[str, Any]

FIGURES = {"mean": "mean wait", "p95": "95th percentile"}
GRADES = {
    "close": "The replay is close to the real cluster, so its what-ifs under {policy} are a fair guide.",
    "rough": "The replay is only roughly like the real cluster: trust the direction of a what-if, and not its size.",
    "far": "The replay is far from the real cluster: do not take its waits as a forecast.",
    "untested": "Jobs hardly waited on the real cluster, so the log cannot show how far to trust the replay.",
}
_ADVICE = f"; if that is not its size, give {argument('nodes')} or {argument('real_gpus')}"
_ORIGINS = {"header": " (from the trace's header)", "peak": f" (judged by the most that jobs held at once{_ADVICE})"}
_CAUSES = ("no free {unit}s", "free but scattered", "a limit", "a reservation")
_NEVER = {"too_large": "fit on no set of nodes", "other_partition": "have no nodes", "over_limit": "exceed a limit"}


def _unit(record: Record) -> str:
    return plain(record["trace"]["unit"].upper())


def _correlation(one: Record) -> str:
    return "undefined" if one.get("correlation") is None else f"{one['correlation']:.2f}"


def _error(one: Record, figure: str) -> str:
    return "" if one.get(f"{figure}_error") is None else f"{one[f'{figure}_error']:+.0%}"


def verdict_lines(record: Record) -> list[str]:
    if not (verdict := record.get("verdict")):
        return []
    name, origin = plain(verdict["nearest"]), _ORIGINS.get(verdict["known_from"], "")
    one = verdict["policies"][verdict["nearest"]]

    def against(figure: str) -> str:
        error = _error(one, figure)
        return f"{duration(one[figure])} against {duration(one[f'recorded_{figure}'])}" + f" ({error})" * bool(error)

    lines = [
        f"Verdict: {GRADES[verdict['grade']].format(policy=name)}",
        f"On the real {verdict['gpus']:,} {_unit(record)}s{origin}, the nearest policy of those tried is {name}.",
        f"Its mean wait is {against('mean')} in the log, and its 95th percentile is {against('p95')}.",
        f"Job by job, its correlation with the recorded waits is {_correlation(one)}, where 1 is a perfect match.",
    ]
    if left_out := one.get("left_out"):
        lines.append(
            f"These figures lack {left_out:,} jobs that ran in the log and can never start under {name}. "
            "The nodes or the limits may have been different then."
        )
    if verdict["grade"] not in ("rough", "far"):
        return lines
    if not left_out and all(abs(one[x] - one[f"recorded_{x}"]) <= CLOSE[x] * one[f"recorded_{x}"] for x in FIGURES):
        lines.append("The totals agree, but it is other jobs that wait, so they may agree by chance.")
    if record["trace"].get("format") == "sacct" and record["trace"]["unit"] == "gpu":
        if verdict["known_from"] == "nodes" and (record.get("slurm") or {}).get("qos"):
            lines.append("Preemption, maintenance, limits on accounts, and CPUs and memory are not simulated.")
        else:
            lines.append(f"The policy slurm, with {argument('nodes')} and {argument('qos')}, usually comes nearer.")
    return lines


def verdict_tables(record: Record) -> list[Table]:
    """None for one policy, of which the lines say everything."""
    policies = (record.get("verdict") or {}).get("policies", {})
    rows = [
        [name, *(cell for x in FIGURES for cell in (duration(one[x]), _error(one, x))), _correlation(one)]
        for name, one in policies.items()
    ]
    return [Table(["against the log", "mean wait", "error", "95%", "error", "correlation"], rows)] * (len(rows) > 1)


def target_tables(record: Record) -> list[Table]:
    if not (target := record.get("target")):
        return []
    unit, figure, rows = _unit(record), target["of"], []

    def missed(wait: float) -> str:
        return "just over " * (duration(wait) == duration(target["wait"])) + duration(wait)

    for search in target["searches"]:
        label, tried = ", ".join([search["policy"], *conditions(search)]), search["tried"]
        found = next((one for one in tried if one["gpus"] == search.get("gpus")), None)
        if found is None:
            cells = ["none", "", "", ""]
            remarks = [f"even {one['gpus']:,} {unit}s give {missed(one[figure])}" for one in tried[-1:]]
            remarks += ["more GPUs do not help the jobs that a limit holds" for one in tried[-1:] if one.get("limited")]
            remarks = remarks or ["some job can never run"]
        else:
            cells = [f"{found['gpus']:,}", f"{found['nodes']:,}", *(duration(found[x]) for x in FIGURES)]
            fewer = [one for one in tried if one["nodes"] == found["nodes"] - 1]
            remarks = [f"a node fewer gives {missed(one[figure])}" for one in fewer] or ["the largest job needs them"]
        if left_out := max((one["left_out"] for one in tried), default=0):
            remarks.append(f"{left_out:,} jobs are left out")
        rows.append([label, *cells, "; ".join(remarks)])
    wanted = FIGURES[figure] + " of the wait" * (figure == "p95")
    caption = f"The fewest {unit}s for a {wanted} of at most {duration(target['wait'])}:"
    return [Table(["policy", f"{unit}s", "nodes", "mean wait", "95%", ""], rows, left=(0, 5), title=caption)]


def cause_tables(entry: Record, unit: str) -> list[Table]:
    rows = [
        [name, *(f"{by_cause[cause] / total:.0%}" for cause in CAUSES)]
        for name, scores in entry["policies"].items()
        if (by_cause := scores.get("wait_by_cause")) and (total := sum(by_cause[cause] for cause in CAUSES))
    ]
    return [Table(["waiting time by cause", *(words.format(unit=unit) for words in _CAUSES)], rows)] * bool(rows)


def seed_tables(entry: Record) -> list[Table]:
    def interval(one: Record) -> str:
        return f"{duration(one['mean'])} ({duration(one['low'])} to {duration(one['high'])})"

    def ends(one: Record, words: Callable[[float], str]) -> str:
        return f"{words(min(one['by_seed'], default=0))} to {words(max(one['by_seed'], default=0))}"

    found = {name: scores["over_seeds"] for name, scores in entry["policies"].items() if scores.get("over_seeds")}
    if not found:
        return []
    rows = [
        [name, *(interval(own[x]) for x in FIGURES), ends(own["mean"], duration), ends(own["faults"], "{:,.0f}".format)]
        for name, own in found.items()
    ]
    seeds = len(next(iter(found.values()))["mean"]["by_seed"])
    header = [f"over {seeds} seeds", "mean wait", "95%", "mean wait in one seed", "faults in one seed"]
    caption = "Faults are a matter of chance. Here are means over seeds, with 95% intervals; the rest is of one seed."
    return [Table(header, rows, title=caption)]


def typical(scores: Record, figure: str) -> float:
    """A figure of the wait, over all seeds if there are several."""
    return scores["over_seeds"][figure]["mean"] if scores.get("over_seeds") else scores["wait"][figure]


def by_setting(entries: Sequence[Record], figure: str, unit: str) -> list[list[str]]:
    """A row for each setting, with a cell for each policy."""

    def cell(scores: Record) -> str:
        return duration(typical(scores, figure)) + " (jobs left out)" * bool(scores.get("left_out"))

    names = entries[0]["policies"]
    return [[title(entry, unit), *(cell(entry["policies"][name]) for name in names)] for entry in entries]


def queues_on_nodes(entry: Record) -> bool:
    """Jobs can wait for a limit, or for room on one node, even if there are always enough GPUs in all."""
    causes = [scores.get("wait_by_cause") or {} for scores in entry["policies"].values()]
    return any(one.get("limit") or one.get("scattered") for one in causes)


def cautions(entry: Record, unit: str) -> list[str]:
    """On the jobs that some policy's figures lack."""
    lines = []
    if (scored := entry.get("scored_jobs") or entry["jobs"]) < entry["jobs"]:
        lines.append(f"Waits and slowdowns are over the {scored:,} jobs that no agent trained on.")
    for name, scores in entry["policies"].items():
        if left_out := scores.get("left_out"):
            counts = " and ".join(f"{n:,} jobs {_NEVER.get(status, '')}" for status, n in left_out["jobs"].items())
            lines.append(
                f"Under {name}, {counts}, so they can never start. They hold {left_out['share']:.1%} of the {unit} "
                "time and are in none of its figures, which makes its waits look shorter."
            )
    return lines


def shows_recorded(entry: Record) -> bool:
    """Only beside the cluster and the load that the log is from."""
    return entry.get("real") is not False
