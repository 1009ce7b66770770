import csv
import json

import numpy as np
import pytest

from jaxcluster.workloads import load_trace
from tests.envs.queue.cases import awkward_trace, plain_starts

JOBS = 120
TRACE = awkward_trace(JOBS, seed=2, gap=25)
USERS = ["=1+1", "\x1b[31mred", "al"]


@pytest.fixture(autouse=True)
def jobs(tmp_path, monkeypatch):
    """With one row that is no job, and one job that is too large for 8 GPUs."""
    monkeypatch.chdir(tmp_path)
    rows = [
        [i, TRACE.submit[i], TRACE.duration[i], TRACE.size[i], TRACE.limit[i], USERS[i % 3], "ab"[i % 2], 7]
        for i in range(JOBS)
    ]
    rows += [["none", 5, 0, 1, 1, "al", "a", 0], ["huge", TRACE.submit[-1], 9, 12, 9, "al", "a", 0]]
    with open("jobs.csv", "w", newline="") as file:
        csv.writer(file).writerows([["id", "submit", "duration", "size", "limit", "user", "partition", "wait"], *rows])


def read(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_the_figures_and_the_table_of_jobs(command):
    report = command("replay jobs.csv --gpus 8 400 --policy easy --policy sjf --csv out.csv --json")
    assert report["trace"]["skipped"] == {"no_duration": 1} and report["trace"]["rows"] == JOBS + 2
    small, large = report["settings"]
    wait = plain_starts(TRACE, 8, "easy") - TRACE.submit
    figures = {"mean": wait.mean(), "median": np.median(wait), "p95": np.percentile(wait, 95), "max": wait.max()}
    assert report["policies"]["easy"]["wait"] == pytest.approx(figures)
    slowdown = np.maximum(1, (wait + TRACE.duration) / np.maximum(TRACE.duration, 10))
    assert report["policies"]["easy"]["bounded_slowdown"]["mean"] == pytest.approx(slowdown.mean())
    assert small["offered_load"] == pytest.approx(TRACE.size @ TRACE.duration / (8 * TRACE.submit[-1]))
    assert (small["too_large"], large["too_large"], small["never_queues"], large["never_queues"]) == (1, 0, False, True)
    assert small["recorded"]["wait"]["mean"] == 7 and report["oracles"] == []
    by_user = {user["name"]: user["wait"]["easy"] for user in small["by_user"]}
    assert by_user == pytest.approx({name: wait[i::3].mean() for i, name in enumerate(USERS)})
    assert small["by_size"][0]["wait"]["easy"] == pytest.approx(wait[TRACE.size < 1].mean())

    rows = read("out.csv")
    assert len(rows) == 4 * (JOBS + 1) and rows[0]["user"] == "'=1+1"
    assert [int(row["wait"]) for row in rows[:JOBS]] == wait.tolist()
    assert (rows[JOBS]["status"], rows[JOBS]["wait"]) == ("too_large", "")

    text = command("replay jobs.csv --gpus 8 400 --policy easy --policy sjf")
    for said in ("1 no_duration", "Node placement is ignored", "Nothing would ever queue", "larger than the cluster"):
        assert said in text
    assert "\x1b" not in text and "share one pool" in text


def test_partitions_have_their_own_gpus(command):
    (setting,) = command("replay jobs.csv --gpus a=8,b=9 --policy easy --policy sjf --json")["settings"]
    trace, waits = load_trace("jobs.csv"), []
    for name, gpus in (("a", 8), ("b", 9)):
        inside = (trace.partition == name) & (trace.size <= gpus)
        part = type(trace)(**{key: getattr(trace, key)[inside] for key in ("submit", "duration", "size", "limit")})
        waits.extend(plain_starts(part, gpus, "easy") - part.submit)
    assert setting["policies"]["easy"]["wait"]["mean"] == pytest.approx(np.mean(waits))
    assert setting["gpus"] == 17 and list(setting["partitions"]) == ["a", "b"]


@pytest.mark.slow
def test_an_agent_trains_on_a_trace_and_replays_it(command, tmp_path):
    sizes = "--gpus 8 --num-jobs 16 --window 4 --steps 2048 --num-envs 8 --eval-episodes 0"
    command(f"train Queue-v0 --trace jobs.csv {sizes} --out run --json")
    assert json.loads((tmp_path / "run/config.json").read_text())["env"]["options"]["window"] == 4
    (tmp_path / "faults.csv").write_text("node,start,end\nn1,500,900\n")
    report = command("replay jobs.csv --gpus 8 --policy run --fault-log faults.csv --json")
    scores = report["policies"]["run"]
    assert scores["unfinished_jobs"]["mean"] == 0 and scores["faults"]["mean"] == 1 <= scores["restarts"]["mean"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--gpus 8", "name a trace"),
        ("none.csv", "cannot read the trace"),
        ("jobs.csv --gpus 0", "--gpus must be between"),
        ("jobs.csv --gpus 1,024", "may be 1024 or 1 024"),
        ("jobs.csv --gpus c=4", "unknown partition 'c'"),
        ("jobs.csv --gpus a=4,a=5", "names each one once"),
        ("jobs.csv --load fast", "must be a number"),
        ("jobs.csv --policy esay", "did you mean 'easy'"),
        ("jobs.csv --policy easy --discipline commit", "needs the discipline rerank"),
        ("jobs.csv --policy sjf --half-life 5", "has no effect"),
        ("jobs.csv --fault-log jobs.csv --fault-multiplier 2", "give one of them"),
        ("jobs.csv --fault-log=", "cannot read the fault log"),
        ("jobs.csv --csv jobs.csv", "would overwrite"),
    ],
)
def test_mistakes(command, line, message):
    assert message in command(f"replay {line}", 2)[1]
