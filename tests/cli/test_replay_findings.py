"""The verdict, the what-ifs, chance and hindsight, as the command and its page give them."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest

import jaxcluster
from jaxcluster.analysis import hindsight, replay
from jaxcluster.core import files
from jaxcluster.core.errors import UsageError
from jaxcluster.replay.target import fewest
from jaxcluster.workloads import Trace, load_trace
from tests.replay.test_slurm import random_trace

TRACE = random_trace(0)
SITE = "jobs.txt --nodes nodes.txt --qos qos.txt"


def export(waits):
    rows = ["JobID|User|Partition|QOS|Submit|Start|ElapsedRaw|TimelimitRaw|State|AllocTRES"]
    for i, wait in enumerate(waits):
        times = np.array([10**9 + TRACE.submit[i], 10**9 + TRACE.submit[i] + wait, TRACE.duration[i], 1], int)
        tres = f"gres/gpu={TRACE.size[i]:g},node={TRACE.nodes[i]:g}"
        rows.append("|".join(map(str, [i, TRACE.user[i], "gpu", TRACE.qos[i], *times, "COMPLETED", tres])))
    Path("jobs.txt").write_text("\n".join(rows))


@pytest.fixture(autouse=True)
def recorded(tmp_path, monkeypatch):
    """The log of a cluster of 32 GPUs that follows the rules of `slurm`."""
    monkeypatch.chdir(tmp_path)
    Path("nodes.txt").write_text("NODELIST|PARTITION|GRES\nn[1-4]|gpu*|gpu:8\nother|test|gpu:2\n")
    Path("qos.txt").write_text("Name|Priority|MaxTRESPU\nnormal|1|gres/gpu=16\nhigh|9|\n")
    export(np.zeros(len(TRACE)))
    waits = jaxcluster.replay_trace("jobs.txt", policies="slurm", nodes="nodes.txt", qos="qos.txt").policies["slurm"]
    export(waits.jobs.wait)
    return waits.jobs.wait


def test_the_verdict_comes_first_and_is_of_the_real_size(command, recorded):
    text = command(f"replay {SITE} --gpus 64 --load 1 2")
    assert text.startswith("Verdict: The replay is close") and "real 32 GPUs, the nearest policy" in text
    assert not re.search(r"(?m)^recorded|  recorded$", text) and "1 nodes are left out" in text

    report = command("replay jobs.txt --policy easy --gpus 24 32 40 --csv out.csv --json")
    assert [setting["real"] for setting in report["settings"]] == [False, True, False]
    with open("out.csv") as file:
        wait = np.array([float(row["wait"]) for row in csv.DictReader(file) if row["gpus"] == "32"])
    verdict, easy = report["verdict"], report["verdict"]["policies"]["easy"]
    assert (verdict["gpus"], verdict["known_from"], verdict["nearest"]) == (32, "peak", "easy")
    assert easy["mean_error"] == pytest.approx(wait.mean() / recorded.mean() - 1) and easy["mean_error"] < -0.2
    assert easy["p95_error"] == pytest.approx(np.percentile(wait, 95) / np.percentile(recorded, 95) - 1)
    assert easy["correlation"] == pytest.approx(np.corrcoef(wait, recorded)[0, 1]) and verdict["grade"] != "close"
    assert command("replay jobs.txt --policy easy --gpus 99 --fault-multiplier 9 --json")["verdict"] == verdict
    assert len(re.findall(r"(?m)^recorded", command("replay jobs.txt --policy easy --gpus 24 32 40"))) == 1
    assert command("replay jobs.txt --policy easy --real-gpus 48 --json")["verdict"]["gpus"] == 48


def test_the_verdict_says_what_may_be_wrong(command, recorded):
    text = command("replay jobs.txt --policy slurm --real-gpus 24")
    assert "held 32 GPUs at once, and --real-gpus gives only 24" in text and "--qos, usually comes nearer" in text
    assert "by chance" not in text and "GPUs at once" not in command(f"replay {SITE}")
    export(recorded[::-1])
    text = command(f"replay {SITE} --policy slurm")
    assert text.startswith("Verdict: The replay is far") and "agree by chance" in text and "Preemption" in text


def test_the_verdict_counts_the_jobs_that_can_never_start(command):
    """The jobs that the new limit leaves do not wait, in the log or in the replay."""
    normal = TRACE.qos == "normal"
    export(np.where(normal, 500, 0))
    Path("nodes.txt").write_text("NODELIST|GRES\nn[1-99]|gpu:8\n")
    Path("qos.txt").write_text("Name|MaxJobsPU\nnormal|0\nhigh|\n")
    text = command(f"replay {SITE} --policy slurm --gpus 64")
    assert text.startswith("Verdict: The replay is far") and f"lack {normal.sum()} jobs that ran in the log" in text
    assert command(f"replay {SITE} --policy slurm --policy easy --json")["verdict"]["nearest"] == "easy"


@pytest.mark.parametrize(("last", "applies"), [("a100:8", True), ("v100:8", False), ("a100:4,gpu:4", False)])
def test_a_cap_on_a_type_of_gpu_applies_if_there_is_no_other(recorded, last, applies):
    Path("nodes.txt").write_text(f"NODELIST|GRES\nn[1-3]|gpu:A100:8(S:0-1)\nn4|gpu:{last}\n")
    Path("qos.txt").write_text("Name|Priority|MaxTRESPU\nnormal|1|gres/gpu=32,gres/gpu:a100=16\nhigh|9|\n")
    result = jaxcluster.replay_trace("jobs.txt", policies="slurm", nodes="nodes.txt", qos="qos.txt")
    assert (result.policies["slurm"].jobs.wait == recorded).all() == applies != ("not applied" in str(result))


def test_a_log_without_waits_tests_nothing():
    columns = {"submit": [0, 50], "duration": [9, 9], "size": [1, 1]}
    assert jaxcluster.replay_trace(Trace(**columns)).verdict is None
    result = jaxcluster.replay_trace(Trace(**columns, wait=[0, 0]))
    assert result.verdict.grade == "untested" and "correlation with the recorded waits is undefined" in str(result)


def test_what_ifs_and_their_page(command):
    line = f"replay {SITE} --user-cap none 16 --max-time none 0.5m --target-wait 1m --out out --csv out.csv --json"
    settings = command(line)["settings"]
    assert [(one["user_cap"], one["max_time"]) for one in settings] == [(None, None), (None, 30), (16, None), (16, 30)]
    scores = [one["policies"]["slurm"] for one in settings]
    assert len({one["wait"]["mean"] for one in scores}) == 4 and list(settings[0]["policies"]) == ["slurm"]
    assert all(sum(one["wait_by_cause"].values()) == pytest.approx(one["wait"]["mean"]) for one in scores)
    assert Path("out.csv").read_text().splitlines()[-1].endswith(",16,30")

    command("report out")
    page = Path("out/report.html").read_text()
    assert page.index("Verdict") < page.index("sacct rows") and page.count('<td class="text">recorded') == 1
    for shown in ("95th percentile", "longest time limit", "most GPUs a user", "free but scattered", "The fewest GPUs"):
        assert shown in page
    Path("out/replay.json").write_text(Path("out/replay.json").read_text().replace('"close"', '"fine"'))
    assert "is damaged" in command("report out --overwrite", 2)[1]


@pytest.mark.parametrize(("policy", "figure"), [("slurm", "mean"), ("easy", "p95")])
def test_the_target_is_met_and_a_node_fewer_misses_it(policy, figure):
    (search,) = jaxcluster.replay_trace("jobs.txt", policies=policy, target_wait="5s", target_of=figure).searches
    settings = jaxcluster.replay_trace("jobs.txt", [search.gpus - 8, search.gpus], policy).settings
    fewer, found = (getattr(setting.policies[policy].wait, figure) for setting in settings)
    assert found <= 5 < fewer and search.gpus > 32


def test_a_target_is_bounded_by_limits_and_by_the_largest_job(command):
    assert re.search(r"slurm +none +even .* that a limit holds", command(f"replay {SITE} --target-wait 0"))
    assert re.search(r"slurm +16 +2 .*the largest job needs them", command(f"replay {SITE} --target-wait 1d"))


@pytest.mark.parametrize("first", [1, 7, 100])
def test_the_search_finds_every_threshold(first):
    assert [fewest(lambda count, n=n: count >= n, first, 100) for n in range(1, 102)] == [*range(1, 101), None]


def test_listed_partitions_keep_their_shares_in_a_larger_cluster():
    Path("nodes.txt").write_text("NODELIST|PARTITION|GRES\na[1-4]|a|gpu:8\nb[1-2]|b|gpu:8\n")
    result = jaxcluster.replay_trace(TRACE, [48, 96, "a=8,b=20"], ["slurm", "easy"], nodes="nodes.txt")
    sizes = [[pool.gpus for pool in setting.partitions.values()] for setting in result.settings]
    assert sizes == [[32, 16], [64, 32], [8, 20]] and [one.real for one in result.settings] == [True, False, False]


def test_several_seeds_give_an_interval(command):
    line = "replay jobs.txt --gpus 32 --gpus-per-node 1 --policy easy --fault-multiplier 1000 --load 0.1"
    alone = [command(f"{line} --seed {seed} --seeds 1 --json")["policies"]["easy"] for seed in (4, 5, 6)]
    found = command(f"{line} --seed 4 --seeds 3 --json")["policies"]["easy"]
    waits, seeds = [one["wait"]["mean"] for one in alone], found["over_seeds"]
    assert found["wait"] == alone[0]["wait"] and seeds["mean"]["by_seed"] == waits and len(set(waits)) == 3
    assert seeds["mean"]["high"] == pytest.approx(np.mean(waits) + 4.3027 * np.std(waits, ddof=1) / 3**0.5, rel=1e-4)
    assert seeds["faults"]["by_seed"] == [one["faults"]["mean"] for one in alone]
    assert re.search(r"(?s)over 5 seeds.*faults in one seed.*longest.*faults +restarts", command(line))


def stored_run(**options):
    """The part of a run's folder that says what it was trained on."""
    stored = Path(__file__).parents[1] / "stored/format-1/run/config.json"
    digests = {"trace": files.sha256(Path("jobs.txt"))}
    env = {"id": "Queue-v0", "options": {"trace": "jobs.txt", "holdout": 0.4} | options, "sha256": digests}
    Path("run").mkdir(exist_ok=True)
    record = json.loads(stored.read_text())
    Path("run/config.json").write_text(json.dumps(record | {"env": record["env"] | env}))
    return {"mine": "run"}


def test_the_jobs_that_an_agent_trained_on_are_known_in_another_export():
    whole = load_trace("jobs.txt")
    later = Trace(whole.origin + whole.submit[10:], whole.duration[10:], whole.size[10:])
    assert hindsight.seen_in_training(stored_run(), later, later)[0].tolist() == [True] * 32 + [False] * 28
    assert hindsight.seen_in_training(stored_run(trace="moved.txt"), whole, "jobs.txt")[0].sum() == 42
    for options, said in [({"holdout": 0}, "every one of these jobs"), ({"trace": "moved.txt"}, "is gone")]:
        seen, (note,) = hindsight.seen_in_training(stored_run(**options), later, later)
        assert seen is None and said in note


def test_every_policy_is_scored_on_the_other_jobs(monkeypatch):
    monkeypatch.setattr(replay.hindsight, "seen_in_training", lambda *given: (np.arange(len(TRACE)) < 42, []))
    result = jaxcluster.replay_trace("jobs.txt", policies=["slurm", "sjf"])
    for one in result.policies.values():
        assert (one.wait.mean, one.wait.max) == (one.jobs.wait[42:].mean(), one.jobs.wait[42:].max())
        assert sum(one.wait_by_cause.values()) == pytest.approx(one.wait.mean) and one.jobs.scored.sum() == 28
    assert "over the 28 jobs that no agent trained on" in str(result)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--policy slrum", "did you mean 'slurm'"),
        ("--policy slurm --discipline commit", "slurm needs the discipline rerank"),
        ("--policy easy --qos qos.txt", "--qos has no effect without the policy slurm"),
        ("--policy easy --policy slurm --user-cap 8", "--user-cap is for the policy slurm alone"),
        ("--nodes qos.txt", "has no header from sinfo"),
        ("--nodes nodes.txt --real-gpus 8", "give one of them"),
        ("--nodes nodes.txt --csv nodes.txt", "would overwrite"),
        ("--user-cap 0", "--user-cap must be between"),
        ("--max-time 12:00", "--max-time must be a time such as"),
        ("--target-of p95", "no effect without --target-wait"),
        ("--target-wait 1h --gpus gpu=8", "takes partitions from --nodes"),
        ("--seeds 3", "no effect without --fault-multiplier"),
        ("--policy slurm --gpus 1000000", "the limit for slurm is 20,000"),
    ],
)
def test_mistakes(command, line, message):
    assert message in command(f"replay jobs.txt {line}", 2)[1]


@pytest.mark.parametrize(
    ("size", "given", "message"), [(0.5, {"policies": "slurm"}, "whole GPUs"), (1, {"user_cap": 4}, "each job's user")]
)
def test_traces_that_slurm_refuses(size, given, message):
    with pytest.raises(UsageError, match=message):
        jaxcluster.replay_trace(Trace(submit=[0], duration=[9], size=[size]), **given)
