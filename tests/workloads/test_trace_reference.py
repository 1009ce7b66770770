"""The readers against figures that another program worked out from sample files."""

import collections
import json

import numpy as np
import pytest

from jaxcluster.core.errors import UsageError
from jaxcluster.workloads import load_faults, load_trace
from jaxcluster.workloads.traces.faults import read_faults
from jaxcluster.workloads.traces.source import read_source

pytestmark = pytest.mark.reference
FORMATS = {
    "acme": "acme",
    "alibaba_spot": "alibaba_spot",
    "alibaba_v2020": "alibaba2020",
    "alibaba_v2023": "alibaba2023",
    "alibaba_v2025": "alibaba2025",
    "helios": "helios",
    "philly": "philly",
    "sacct": "sacct",
    "swf": "swf",
}


def test_no_folder_is_left_out(reference_data):
    assert {path.parent.name for path in reference_data.glob("data/traces/*/expected.json")} == set(FORMATS)


@pytest.mark.parametrize("folder", FORMATS)
def test_every_sample_gives_its_figures(reference_data, folder):
    samples = reference_data / "data" / "traces" / folder
    for name, expected in json.loads((samples / "expected.json").read_text()).items():
        if "usable_jobs" not in expected:
            with pytest.raises(UsageError) as refusal:
                load_trace(samples / name)
            words = expected.get("missing") or [f"{expected['rows']:,} nodes", f"{expected['gpus']:,} GPUs", "pod list"]
            assert all(word in str(refusal.value) for word in words), refusal.value
            continue
        trace = load_trace(samples / name)
        found = {
            "unit": trace.unit,
            "rows": trace.rows,
            "usable_jobs": len(trace),
            "skipped": trace.skipped,
            "resource_seconds": pytest.approx(trace.size @ trace.duration, rel=1e-9),
            "first_submit_s": pytest.approx(trace.origin, rel=1e-13),
            "last_submit_s": pytest.approx(trace.origin + trace.submit[-1], rel=1e-13),
            "max_size": trace.size.max(),
            "outcomes": collections.Counter(trace.outcome),
            "first_job": {"id": trace.id[0], "duration_s": pytest.approx(trace.duration[0]), "size": trace.size[0]},
            "capacity": trace.capacity,
        }
        assert found == {"capacity": None} | {k: v for k, v in expected.items() if k not in ("kind", "task_table")}, (
            name
        )
        assert trace.format == FORMATS[folder]


def test_a_short_export_is_mostly_unfinished_jobs(reference_data):
    path = reference_data / "data/traces/sacct/university_gpu_cluster.txt"
    skipped, kept = load_trace(path), load_trace(path, unfinished="keep")
    assert skipped.unfinished_seconds == 3_249_670
    assert "97% of the GPU time" in skipped.notes[0]
    assert (len(kept), kept.cut, kept.notes) == (47 + 18, 18, ())
    assert kept.size @ kept.duration == 3_249_670 + 110_363


def test_the_fault_log_gives_its_figures(reference_data):
    path = reference_data / "data/faults/fault_trace.json"
    expected = json.loads(path.with_name("expected.json").read_text())[path.name]
    log, (faults, _, events) = load_faults(path), read_faults(read_source(path, "fault log"))
    hours = np.array([fault.end - fault.start for fault in faults]) / 3600
    found = {
        "events": len(events),
        "faults": log.faults,
        "nodes_in_file": len(log.names),
        "first_event_day": log.start[0] / 86400,
        "last_event_day": log.end.max() / 86400,
        "zero_length_faults": (hours == 0).sum(),
        "outages_after_merging_overlaps": len(log),
        "node_days_down": (log.end - log.start).sum() / 86400,
        "faults_per_1000_node_days": 1000 * log.faults / expected["nodes_in_cluster"] / expected["days"],
        "most_faults_on_one_node": max(collections.Counter(fault.node for fault in faults).values()),
    }
    assert found == pytest.approx({name: expected[name] for name in found}, abs=1e-4)
    repairs = {"mean": hours.mean()} | {f"p{q}": np.percentile(hours, q) for q in (10, 25, 50, 75, 90, 99)}
    assert repairs == pytest.approx(expected["repair_hours"], abs=1e-4)
    assert collections.Counter(fault.kind["level"] for fault in faults) == expected["faults_by_level"]
    assert not log.skipped
