import csv
import dataclasses
import datetime
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import jaxcluster
from jaxcluster.core import files
from jaxcluster.core.errors import UsageError, with_flags
from jaxcluster.envs.queue import baselines
from jaxcluster.replay import folder
from jaxcluster.workloads import load_trace
from tests.envs.queue.cases import awkward_trace, plain_starts

JOBS = 120
TRACE = awkward_trace(JOBS, seed=2, gap=25)
USERS = ["=1+1", "\x1b[31mred", "<b>al"]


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


def test_the_function_gives_what_the_command_prints_and_writes(command, capsys):
    line = "replay jobs.csv --gpus 8 400 --policy easy --policy sjf"
    report = command(f"{line} --out typed --csv typed/jobs.csv --json")
    result = jaxcluster.replay_trace("jobs.csv", [8, 400], ["easy", "sjf"], out="called", csv="called/jobs.csv")
    assert capsys.readouterr() == ("", "")
    assert result.as_dict() | {"notes": list(map(with_flags, result.notes))} == report
    for name in ("replay.json", "jobs.csv"):
        assert Path("called", name).read_text() == Path("typed", name).read_text()
    assert with_flags(result).split() == command(line).split()
    assert "--gpus a=160,b=16" in " ".join(report["notes"]) and "--" not in str(result)
    assert "&lt;b&gt;al" in result._repr_html_() and "<b>" not in result._repr_html_()

    small, easy = result.settings[0], result.policies["easy"]
    assert (small.gpus, small.too_large, small.recorded.wait.mean, result.skipped) == (8, 1, 7, {"no_duration": 1})
    assert dataclasses.asdict(easy.wait) == report["policies"]["easy"]["wait"]
    assert easy.makespan == report["policies"]["easy"]["makespan"]["mean"]
    np.testing.assert_array_equal(easy.jobs.wait, [*(plain_starts(TRACE, 8, "easy") - TRACE.submit), np.nan])
    rows = read("typed/jobs.csv")[-JOBS - 1 :]
    last = dataclasses.asdict(result.settings[1].policies["sjf"].jobs)
    assert list(last) == list(rows[0])[4:] and last["id"].tolist() == [row["id"] for row in rows]
    for name in last.keys() - {"id", "user", "partition", "status"}:
        np.testing.assert_allclose(last[name], [float(row[name]) for row in rows], atol=1e-4)


def test_the_function_takes_objects_in_place_of_names():
    by_name = jaxcluster.replay_trace(Path("jobs.csv"), "a=8,b=9", ["easy", "sjf"])
    policies = {"sjf": "easy", "mine": baselines.Sjf(oracle=False)}
    result = jaxcluster.replay_trace(load_trace("jobs.csv"), {"a": np.int64(8), "b": 9}, policies, out="out")
    assert [one.wait for one in result.policies.values()] == [one.wait for one in by_name.policies.values()]
    assert list(result.policies) == ["sjf", "mine"] and result.settings[0].partitions["b"].gpus == 9
    assert folder.read(Path("out"))["trace"]["path"] == "a trace from Python"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"trace": [1, 2]}, "expected the path of a trace"),
        ({"trace": TRACE, "unit": "cpu"}, "is for reading a file"),
        ({"gpus": 0}, "`gpus=` must be between"),
        ({"gpus": []}, "`gpus=` needs at least one value"),
        ({"gpus": "8"}, "`gpus=` must be a whole number"),
        ({"gpus": {}}, "names each one once"),
        ({"gpus": range(1, 100), "load": [1, 2, 3]}, "297 settings"),
        ({"load": [[1, 2]]}, "`load=` must be a number"),
        ({"load": float("nan")}, "`load=` must be between"),
        ({"policies": []}, "no policies"),
        ({"policies": [baselines.Easy()], "discipline": "commit"}, "needs the discipline rerank"),
        ({"policies": "sjf", "half_life": 5}, "`half_life=` has no effect"),
        ({"fault_log_nodes": 4}, "no effect without `fault_log=`"),
        ({"since": datetime.datetime(2025, 1, 1, 8)}, "no job arrives between `since=` and `until=`"),
        ({"csv": "jobs.csv"}, "`csv=` would overwrite"),
    ],
)
def test_the_function_names_its_arguments_in_errors(given, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        jaxcluster.replay_trace(**{"trace": "jobs.csv", **given})


def test_partitions_have_their_own_gpus(command):
    (setting,) = command("replay jobs.csv --gpus a=8,b=9 --policy easy --policy sjf --json")["settings"]
    trace, waits = load_trace("jobs.csv"), []
    for name, gpus in (("a", 8), ("b", 9)):
        inside = (trace.partition == name) & (trace.size <= gpus)
        part = type(trace)(**{key: getattr(trace, key)[inside] for key in ("submit", "duration", "size", "limit")})
        waits.extend(plain_starts(part, gpus, "easy") - part.submit)
    assert setting["policies"]["easy"]["wait"]["mean"] == pytest.approx(np.mean(waits))
    assert setting["gpus"] == 17 and list(setting["partitions"]) == ["a", "b"]


def test_jobs_queue_from_when_they_are_eligible_within_the_window(command):
    rows = ["JobID|Submit|Eligible|Start|ElapsedRaw|State|AllocTRES"]
    for id, times in enumerate([(0, 0, 0), (100, 400, 430), (110, 110, 110), (120, 350, 350), (900, 900, 900)]):
        rows.append("|".join(map(str, [id, *(10**9 + time for time in times), 100, "COMPLETED", "gres/gpu=8"])))
    Path("log.txt").write_text("\n".join(rows))
    report = command("replay log.txt --gpus 8 --policy fcfs --since 50 --until 900 --csv out.csv --json")
    times = [[row[name] for name in ("id", "submit", "eligible", "start", "wait")] for row in read("out.csv")]
    assert np.array(times, int).tolist() == [[1, 0, 300, 350, 50], [2, 10, 10, 10, 0], [3, 20, 250, 250, 0]]
    assert report["trace"]["skipped"] == {"before_window": 1, "after_window": 1}
    assert report["window"] == {"since": 10**9 + 110, "until": 10**9 + 400}
    (setting,) = report["settings"]
    assert (setting["recorded"]["wait"]["mean"], setting["offered_load"]) == (10, pytest.approx(300 / 290))


def test_a_folder_takes_one_replay_at_a_time_and_a_rerun_after_a_kill(command):
    line, out = "replay jobs.csv --gpus 8 400 --policy easy --policy sjf --out out --csv out/jobs.csv", Path("out")
    out.mkdir()
    with files.locked(out):
        assert "another process is writing in out" in command(line, 2)[1]
    for left in (".lock", ".jobs.csv.1.partial", "jobs.csv"):
        (out / left).touch()
    command(line)
    assert sorted(os.listdir(out)) == ["jobs.csv", "replay.json"]
    assert "not an empty folder" in command(line, 2)[1]


STUCK = """
import ctypes, sys
from jaxcluster.analysis import replay
from jaxcluster.cli import main, watch
from jaxcluster.core import files

def simulate(plan, policies, progress):
    with files.atomic(replay.Path("table.csv")):
        progress(0.25, 7)
        ctypes.CDLL(None).system(b"exec cat")  # as deaf to signals as the compiler is, until its input ends

replay.simulate, watch._SECONDS = simulate, 0.2
sys.exit(main("replay jobs.csv --policy fcfs --csv table.csv".split()))
"""


@pytest.mark.slow
def test_a_replay_shows_progress_and_stops_at_once_outside_python():
    root = {"PYTHONPATH": str(Path(__file__).parents[2])}
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", STUCK], env=os.environ | root, **pipes) as process:
        for _ in range(2):
            assert any("25% of the jobs have finished" in line for line in process.stderr)
        sent = time.monotonic()
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 143 and time.monotonic() - sent < 2
        process.stdin.close()
        assert "run the same command" in process.stderr.read()
    assert os.listdir() == ["jobs.csv"]


@pytest.mark.slow
def test_an_agent_trains_on_a_trace_and_replays_it(command, tmp_path):
    sizes = "--gpus 8 --num-jobs 16 --window 4 --steps 2048 --num-envs 8 --eval-episodes 0"
    command(f"train Queue-v0 --trace jobs.csv {sizes} --out run --json")
    assert json.loads((tmp_path / "run/config.json").read_text())["env"]["options"]["window"] == 4
    (tmp_path / "faults.csv").write_text("node,start,end\nn1,500,900\n")
    report = command("replay jobs.csv --gpus 8 --policy run --fault-log faults.csv --json")
    scores = report["policies"]["run"]
    assert scores["unfinished_jobs"]["mean"] == 0 and scores["faults"]["mean"] == 1 <= scores["restarts"]["mean"]
    assert report["settings"][0]["scored_jobs"] == 48 and "run trained on 72 of these jobs" in report["notes"][-1]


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
        ("jobs.csv --out out --csv out/replay.json", "would overwrite"),
        ("jobs.csv --since 2025-01-01", "no job arrives"),
    ],
)
def test_mistakes(command, line, message):
    assert message in command(f"replay {line}", 2)[1]
