"""From a caller's arguments and files to a plan, with the notes that the caller should be told of it."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxcluster.core.errors import UsageError, argument
from jaxcluster.core.files import Location
from jaxcluster.envs.queue import workload
from jaxcluster.replay import window
from jaxcluster.replay.arguments import EXAMPLE, Grid
from jaxcluster.replay.plan import Plan, Setting
from jaxcluster.replay.site import Capacities, Site, used_nodes
from jaxcluster.workloads import Trace
from jaxcluster.workloads.traces.sacctmgr import load_qos
from jaxcluster.workloads.traces.sinfo import load_nodes


def make_plan(
    trace: Trace,
    grid: Grid,
    *,
    since: window.Moment | None,
    until: window.Moment | None,
    oracle: bool,
    fault_log: Any,
    fault_log_nodes: int | None,
    nodes: Location | None,
    qos: Location | None,
    real_gpus: Capacities | None,
    gpus_per_node: int | None,
    **options: Any,
) -> tuple[Plan, Site, list[str]]:
    """The plan, the real cluster and notes. `options` are further fields of `Plan`."""
    whole_origin = trace.origin
    trace, of_window = window.restrict(trace, since, until)
    source = workload.Workload.of(trace, oracle)
    site, of_site = _site(source, grid, nodes, real_gpus, gpus_per_node)
    rules, of_qos = ({}, []) if qos is None else load_qos(qos, trace.unit, site.gpu_type)
    notes = [workload.accounting(trace), *of_window, *source.notes, *of_site, *site.doubts(source), *of_qos]

    clusters = [site.sized(gpus) for gpus in grid.clusters] or [site.real]
    settings = tuple(dataclasses.replace(one, **others) for one in clusters for others in grid.conditions())
    plan = Plan(source, settings, gpus_per_node=site.gpus_per_node, qos=rules, **options)
    if fault_log is None:
        return plan, site, notes
    most = max(map(plan.node_count, clusters))
    outages = workload.Outages.of(fault_log, fault_log_nodes, most, trace, trace.origin - whole_origin)
    return dataclasses.replace(plan, outages=outages), site, [*notes, *outages.notes]


def _site(
    source: workload.Workload, grid: Grid, nodes: Location | None, real_gpus: Capacities | None, per_node: int | None
) -> tuple[Site, list[str]]:
    if nodes is not None:
        if source.trace.unit != "gpu":
            raise UsageError(
                f"{argument('nodes')} lists GPUs, and this trace counts CPUs; use {argument('gpus_per_node')}"
            )
        listed, notes = load_nodes(nodes)
        used, more = used_nodes(listed, source.trace)
        per_node, types = per_node or statistics.mode(node.gpus for node in used), {node.gpu_type for node in listed}
        return Site.of_nodes(used, per_node, types.pop() if len(types) == 1 else ""), notes + more
    per_node = per_node or Plan.gpus_per_node
    if real_gpus is not None:
        return Site(Setting(real_gpus), "real_gpus", per_node), []
    site = Site.of_trace(source, grid.clusters, per_node)
    if grid.clusters:
        return site, []
    note = source.guess_gpus(np.ones(len(source.trace), bool))[1]
    return site, [note.replace("set gpus", f"use {argument('gpus')}")]


def pooling_notes(plan: Plan, on_nodes: Sequence[bool]) -> list[str]:
    """What is assumed where GPUs are pooled. `on_nodes` says for each policy whether it is `slurm`."""
    trace, notes = plan.source.trace, []
    partitions = set(trace.partition) - {""}
    if len(partitions) > 1 and any(None in setting.gpus and not setting.nodes for setting in plan.settings):
        notes.append(
            f"The trace's {len(partitions):,} partitions share one pool here. If they have GPUs of their own, "
            f"give each its capacity, as in {argument('gpus', EXAMPLE)}."
        )
    if all(on_nodes):
        return notes
    ignored = "Node placement is ignored" + ", except by slurm" * any(on_nodes)
    return [*notes, f"{ignored}: a job starts whenever enough {trace.unit.upper()}s are free in all."]
