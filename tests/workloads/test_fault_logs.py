import gzip
import json

import numpy as np
import pytest

from jaxcluster.core.errors import UsageError
from jaxcluster.workloads import FaultLog, load_faults
from tests.workloads.logs import ORIGIN, delimited, moment


def outages(log):
    return [(log.names[node], start, end) for node, start, end in zip(log.node, log.start, log.end, strict=True)]


def test_events_pair_up_by_node_and_kind(save):
    events = [("b", 1, "start", "fan"), ("a", 2, "start", "gpu"), ("b", 3, "start", "nic"), ("b", 4, "end", "fan")]
    events += [("a", 4, "end", "fan"), ("b", 5.5, "end", "nic"), ("b", 7, "end", "gpu"), ("b", 7, "start", "gpu")]
    events += [("b", "soon", "start", "gpu"), ("", 8, "start", "gpu"), ("b", 8, "restart", "gpu")]
    records = [
        {"node_id": node, "event_time": day, "event_type": f"fault_{event}", "fault_type": {"Desc": kind}}
        for node, day, event, kind in events
    ]
    log = load_faults(save(gzip.compress(json.dumps(records).encode())))
    assert outages(log) == [("b", 86400, 5.5 * 86400), ("a", 2 * 86400, np.inf), ("b", 7 * 86400, 7 * 86400)]
    assert (log.names, log.node.dtype, log.faults) == (("b", "a"), np.int32, 4)
    assert log.skipped == {"malformed": 3, "no_start": 1}
    assert "event 9: event_time 'soon'" in log.notes[0]


@pytest.mark.parametrize("date", [lambda at: ORIGIN + at, lambda at: f"{moment(at):%m/%d/%Y %H:%M:%S}"])
def test_a_table_of_faults(date, save):
    rows = [["Outages"], ["End", "Node", "Start"], [date(90), "n2", date(50)], [date(60), "n1", date(0)], [""] * 3]
    rows += [["", "n2", date(80)], [date(5), "n3", date(9)], [date(5), "n3", ""]]
    log = load_faults(save(delimited(rows, ";").encode("utf-16")))
    assert outages(log) == [("n1", ORIGIN, ORIGIN + 60), ("n2", ORIGIN + 50, np.inf)]
    assert (log.names, log.faults, log.skipped) == (("n2", "n1"), 3, {"malformed": 1, "no_start": 1})


def test_merging_keeps_the_time_that_each_node_is_down():
    random = np.random.default_rng(0)
    node, start, length = random.integers(4, size=80), random.integers(300, size=80), random.integers(20, size=80)
    log, ticks = FaultLog(node, start, start + length), np.arange(330)[:, None]
    assert len(log) < log.faults == 80
    assert (np.diff(log.start) >= 0).all()
    for each in range(4):
        faults = ((node == each) & (start <= ticks) & (ticks < start + length)).any(1)
        np.testing.assert_array_equal(((log.node == each) & (log.start <= ticks) & (ticks < log.end)).sum(1), faults)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("node,start\na,1\n", "lacks columns of the fault log format: end"),
        ("submit,duration,size\n0,1,1\n", "neither JSON events nor a table"),
        ("node,start,end\n", "has no faults"),
        ("[]", "has no faults"),
        ("node,start,end\na,5,1\n", "line 2: it ends before it starts"),
        ("node,start,end\na,03/04/2024,05/04/2024\n", "day or the month"),
        ('[{"node_id": "a"}]', "lacks event_time, event_type"),
        ('[{"node_id": "a", "event_time": 1700000000, "event_type": "fault_start"}]', "must be in days"),
    ],
)
def test_logs_that_cannot_be_read(content, words, save):
    with pytest.raises(UsageError, match=words):
        load_faults(save(content))


@pytest.mark.parametrize("change", [{"node": [1]}, {"node": [0.5]}, {"start": [np.nan]}, {"end": [0]}, {"end": [2, 3]}])
def test_a_fault_log_checks_its_arrays(change):
    with pytest.raises(UsageError, match=next(iter(change))):
        FaultLog(**{"node": [0], "start": [1], "end": [2], "names": ("a",)} | change)
