import csv
import gzip
import re

import numpy as np
import pytest

import jaxcluster
from jaxcluster.analysis.blame import discoveries
from jaxcluster.workloads.traces.hostlists import NodeNames
from scripts.benchmarks.suspects import HEADER, write_log


def row(job, hosts, state="COMPLETED", seconds=36_000, user="ann", tres="gres/gpu=8", start=None):
    start = start or 1_750_000_000 + 4000 * int(re.match(r"\d+", str(job))[0])
    return f"{job}|{user}|gpu|{start}|{start}|{start + seconds}|{seconds}|{state}|{hosts}|{tres}"


def saved(folder, rows, header=HEADER):
    (path := folder / "jobs.txt").write_text("\n".join([header, *rows, ""]))
    return path


def healthy(jobs=2000):
    return [row(job, f"n{job % 20:02}", "FAILED" if job % 47 == 0 else "COMPLETED") for job in range(1, jobs + 1)]


@pytest.mark.parametrize(("seed", "lemons"), [(1, 3), (2, 0), (3, 0)])
def test_it_names_the_lemons_and_not_their_neighbours_or_the_nodes_of_failing_users(seed, lemons, tmp_path):
    bad = write_log(tmp_path / "jobs.txt", seed, 40_000, 64, lemons)
    result = jaxcluster.suspects(tmp_path / "jobs.txt")
    assert {node.node for node in result.nodes if node.suspect} == bad == {node.node for node in result.nodes[:lemons]}
    seen, expected = np.mean([(node.failures, node.expected_failures) for node in result.nodes if not node.suspect], 0)
    assert result.jobs == 40_000 and (expected < seen if lemons else expected == pytest.approx(seen, rel=0.03))


def test_nodes_that_always_run_together_share_the_blame(tmp_path):
    rows = [
        row(9000 + job, "t[1-2]", "FAILED" if job % 2 else "COMPLETED", 18_000 * (2 - job % 2)) for job in range(80)
    ]
    rows += [
        row(9100 + job, f"n[{job % 10:02},1{job % 10}]", "COMPLETED" if job % 47 else "FAILED") for job in range(900)
    ]
    first, second, *others = jaxcluster.suspects(saved(tmp_path, healthy() + rows)).nodes
    assert (first.node, second.node, first.jobs, first.failures) == ("t1", "t2", 80, 40)
    assert first.probability == second.probability == pytest.approx(0.5, abs=0.05) and not first.suspect
    assert first.gpu_hours_lost == pytest.approx(40 * 5 * 8 / 2, rel=0.3) and others[0].probability < 0.05


def test_a_few_node_failures_weigh_more_than_one_users_burst_of_failures(tmp_path):
    rows = [row(9000 + job, "n03", "NODE_FAIL", 3000 * job + 100) for job in range(8)]
    rows += [row(9100 + job, "n07", "FAILED", 3, "bob") for job in range(300)]
    assert [node.node for node in jaxcluster.suspects(saved(tmp_path, healthy() + rows)).nodes if node.suspect] == [
        "n03"
    ]


def test_a_node_that_kills_jobs_as_they_start_is_named(tmp_path):
    rows = [row(job, f"n{job % 20:02}", user=f"u{job % 7}") for job in range(1, 2000)]
    rows += [row(9000 + job, "n05", "FAILED", 2, f"u{job % 7}") for job in range(60)]
    result = jaxcluster.suspects(saved(tmp_path, rows))
    assert [node.node for node in result.nodes if node.suspect] == ["n05"]


def test_failures_with_one_cause_are_one_piece_of_evidence(tmp_path):
    array = [row(f"9000_{task}", "n01", "FAILED", 1000 * task + 500) for task in range(40)]
    retries = [row(9100 + job, "n02", "FAILED", 2, start=1_760_000_000 + 100 * job) for job in range(40)]
    outage = [
        row(9200 + job, "n03", "NODE_FAIL", 9000 - job, f"u{job}", start=1_770_000_000 + job) for job in range(16)
    ]
    result = jaxcluster.suspects(saved(tmp_path, [*healthy(), *array, *retries, *outage, row(9300, "n04", "REQUEUED")]))
    assert not any(node.suspect for node in result.nodes) and max(node.failures for node in result.nodes) >= 40
    assert "1 'REQUEUED'" in result.notes[0] and result.notes[1].startswith("93 failures repeat")


def test_a_short_log_names_nothing(tmp_path):
    result = jaxcluster.suspects(saved(tmp_path, [row(job, f"n{job}", "FAILED", job) for job in range(1, 30)]))
    assert max(node.probability for node in result.nodes) < 0.1 and "10%: none" in repr(result)


def test_the_limit_is_on_the_expected_share_of_sound_suspects():
    chances = np.array([0.7, 1, 0.99, 0.7, 0.4, 0.9])
    assert [discoveries(chances, limit).sum() for limit in (0, 0.04, 0.12, 0.15, 0.5)] == [1, 3, 3, 5, 5]


def test_hostlists():
    names = NodeNames()
    nodes = names.of("r[1-2]n[09-10],gpu[8-10,12]-ib,x")
    assert [name for name, number in names.numbers.items() if number in nodes] == [
        *("r1n09", "r1n10", "r2n09", "r2n10", "gpu8-ib", "gpu9-ib", "gpu10-ib", "gpu12-ib", "x")
    ]
    for text in ("n[1-", "n[3-1]", "n[001-004+", "a!b", "@group", "n[1-999999999]", "n[1,]", ","):
        assert names.of(text) is None, text


def test_every_row_is_counted_and_the_command_writes_what_python_gives(tmp_path, command):
    odd = [
        row("7.batch", "n01", user=""),
        row(1, "n01"),
        row(9001, "None assigned", "CANCELLED by 5"),
        row(9002, "n[01-"),
        row(9003, "n01", "RUNNING"),
        row(9004, "-n[1,3]", "FAILED", 0, tres="cpu=4"),
    ]
    path = saved(tmp_path, healthy(100) + odd)
    printed = command(f"suspects {path} --csv {tmp_path}/nodes.csv --json")
    assert printed == jaxcluster.suspects(path).to_dict() and printed["jobs"] == 101
    assert printed["skipped"] == dict.fromkeys(["malformed", "step", "duplicate", "unfinished", "no_nodes"], 1)
    assert "line 105: NodeList 'n[01-'" in command(f"suspects {path}")
    with open(tmp_path / "nodes.csv") as file:
        written = {line["node"]: line for line in csv.DictReader(file)}
    assert len(written) == 22 and written["'-n3"]["failures"] == "1" and written["n07"]["jobs"] == "5"

    with open(tmp_path / "sheet.csv", "w", encoding="utf-16", newline="") as file:
        csv.writer(file).writerows(line.split("|") for line in path.read_text().splitlines())
    (tmp_path / "bare.gz").write_bytes(gzip.compress(path.read_bytes().partition(b"\n")[2]))
    assert jaxcluster.suspects(tmp_path / "sheet.csv").to_dict()["nodes"] == printed["nodes"]
    assert command(f"suspects {tmp_path}/bare.gz --columns {HEADER} --json")["nodes"] == printed["nodes"]
    assert "is the log itself" in command(f"suspects {path} --csv {path}", 2)[1]
    assert "between 0 and 0.5" in command(f"suspects {path} --false-discovery 5", 2)[1]


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        (HEADER.replace("NodeList", "JobName"), [row(1, "x")], "NodeList. It has .*Export with: .*sacct .*,NodeList$"),
        ("submit,duration,size", ["0,1,2"], "Export with: .*,NodeList$"),
        (HEADER, [row(1, "None assigned")], "no job that ran on a node. Its rows: 1 no_nodes"),
        (HEADER, [], "Its rows: none"),
    ],
)
def test_a_log_that_cannot_serve_gets_the_cause(header, rows, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        jaxcluster.suspects(saved(tmp_path, rows, header))
