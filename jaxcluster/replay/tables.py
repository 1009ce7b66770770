"""A replay's figures as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxcluster.core.errors import argument
from jaxcluster.core.tables import Table, paragraph
from jaxcluster.replay import findings
from jaxcluster.replay.words import duration, plain, title

_USERS = 10


def _load(pool: Mapping[str, Any]) -> str:
    return "undefined, as all jobs arrive at once" if pool["offered_load"] is None else f"{pool['offered_load']:.3g}"


def _remarks(entry: Mapping[str, Any], report: Mapping[str, Any], unit: str) -> list[str]:
    pools = "; ".join(f"{plain(name)} {_load(pool)}" for name, pool in entry["partitions"].items())
    lines = [f"{entry['jobs']:,} jobs; offered load {_load(entry)}" + (f" ({pools})" if pools else "")]
    if entry["never_queues"] and not findings.queues_on_nodes(entry):
        unless = " without faults or checkpoints" if report["faults"] or report["params"]["checkpoint_cost"] else ""
        lines.append(
            f"Nothing would ever queue{unless}: the jobs never need more than {entry['peak_demand']:,g} {unit}s "
            f"at once. Try a lower {argument('gpus')} or a higher {argument('load')}."
        )
    elif any((pool["offered_load"] or 0) > 1 for pool in [entry, *entry["partitions"].values()]):
        lines.append("More work arrives than can be done meanwhile, so the waits depend on the trace's length.")
    if entry["too_large"]:
        lines.append(
            f"{entry['too_large']:,} jobs are larger than the cluster or their partition, and are in no figure."
        )
    if entry["other_partition"]:
        lines.append(
            f"{entry['other_partition']:,} jobs are of partitions that {argument('gpus')} does not name, "
            "and are in no figure."
        )
    if entry["left_out_share"]:
        lines.append(f"The jobs that are in no figure hold {entry['left_out_share']:.1%} of the {unit} time.")
    for name, scores in entry["policies"].items():
        if left := scores["unfinished_jobs"]["mean"]:
            lines.append(f"Under {name}, {left:,.0f} jobs had not finished after 34 years, and count with that time.")
    return lines + findings.cautions(entry, unit)


def _policies(entry: Mapping[str, Any], report: Mapping[str, Any]) -> Table:
    def waits(scores: Mapping[str, Any]) -> list[str]:
        return [
            *(duration(scores["wait"][x]) for x in ("mean", "median", "p95", "max")),
            f"{scores['bounded_slowdown']['mean']:,.2f}",
        ]

    header = ["policy", "mean wait", "median", "95%", "longest", "slowdown", "utilisation"]
    header += ["goodput", "faults", "restarts"] * report["faults"]
    rows = []
    for name, scores in entry["policies"].items():
        row = [
            name + " (oracle)" * (name in report["oracles"]),
            *waits(scores),
            f"{scores['utilization_rate']['mean']:.1%}",
        ]
        counts = (f"{scores[name]['mean']:,.0f}" for name in ("faults", "restarts"))
        rows.append(row + [f"{scores['goodput']['mean']:.1%}", *counts] * report["faults"])
    if entry["real"] and (recorded := entry["recorded"]):
        part = "" if recorded["jobs"] == entry["scored_jobs"] else f" ({recorded['jobs']:,} jobs)"
        rows.append([f"recorded{part}", *waits(recorded)])
    return Table(header, rows)


def _groups(heading: str, groups: Sequence[Mapping[str, Any]], real: bool) -> Table:
    recorded = real and any(group["recorded_wait"] is not None for group in groups)
    rows = [
        [plain(group["name"]), f"{group['jobs']:,}", *map(duration, group["wait"].values())]
        + [duration(group["recorded_wait"])] * recorded
        for group in groups
    ]
    return Table([heading, "jobs", *groups[0]["wait"], *["recorded"] * recorded], rows)


def of(report: Mapping[str, Any]) -> list[Table]:
    unit, entries = report["trace"]["unit"].upper(), report["settings"]
    oracles = ["An oracle reads each job's true run time, which a real scheduler does not know."]
    tables = [paragraph("\n".join(findings.verdict_lines(report)))] * bool(report["verdict"])
    tables += [*findings.verdict_tables(report), *findings.target_tables(report)]
    tables.append(paragraph("\n".join(report["notes"] + oracles * bool(report["oracles"]))))
    for entry in entries:
        heading = f"== {title(entry, unit)}, discipline {report['discipline']}"
        tables.append(paragraph("\n".join([heading, *_remarks(entry, report, unit)])))
        tables += [*findings.seed_tables(entry), _policies(entry, report), *findings.cause_tables(entry, unit)]
        tables.append(_groups(f"mean wait by {unit}s", entry["by_size"], entry["real"]))
        if users := entry["by_user"]:
            some = f" (largest {_USERS} of {len(users):,})" if len(users) > _USERS else ""
            tables.append(_groups(f"mean wait by user{some}", users[:_USERS], entry["real"]))
    for figure, words in findings.FIGURES.items() if len(entries) > 1 else ():
        tables.append(Table([f"{words} by setting", *report["policies"]], findings.by_setting(entries, figure, unit)))
    return tables
