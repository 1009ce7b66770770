import json
import statistics

import pytest

import jaxcluster
from jaxcluster.agents import train
from scripts.evaluate_cluster import main

ROW = [
    *(
        "policy",
        "task_type",
        "seed",
        "steps",
        "score",
        "cluster_health",
        "utilization_rate",
        "completion_rate",
    ),
    *(
        "deadline_hit_rate",
        "detection_rate",
        "attack_detections",
        "attack_poisonings",
        "ai_reliability_modifier",
    ),
    *("context_drift_events", "loop_events", "hallucination_confidence_score", "evaluation_freshness_score"),
    *("trust_snapshot", "difficulty_profile", "rewards"),
]
START = {
    "episodes_seen": 0,
    "rolling_detection_rate": 0.0,
    "adversarial_threshold": 0.7,
    "high_stakes_ratio": 0.35,
    "verify_budget_penalty": 0,
    "adversary_benign_confidence": 0.88,
    "adversary_poison_confidence": 0.92,
}
POLICIES = ["random", "blind", "trust", "oracle_lite"]


@pytest.fixture
def report(tmp_path, monkeypatch, capsys):
    def report(*words):
        monkeypatch.chdir(tmp_path)
        assert main(list(words)) == 0
        printed = json.loads(capsys.readouterr().out)
        written = json.loads((tmp_path / printed["out"]).read_text())
        assert list(printed) == ["summary", "out"] and printed["summary"] == written["summary"]
        return written

    return report


def test_the_default_report(report, tmp_path):
    written = report()
    assert (tmp_path / "outputs" / "cluster_evaluation_results.json").exists()
    rows, summary = written.pop("episodes"), written.pop("summary")
    assert written == {
        "environment": "cluster",
        "tasks": ["task3"],
        "episodes_per_policy": 20,
        "adaptive": False,
        "difficulty_controller": {"adaptive": True, **START},
    }
    assert [(row["policy"], row["seed"]) for row in rows] == [(name, seed) for name in POLICIES for seed in range(20)]
    for row in rows:
        assert list(row) == ROW and len(row["rewards"]) == row["steps"]
        assert row["difficulty_profile"] == {"adaptive": False, **START}
        assert list(row["trust_snapshot"]) == ["S0", "S1", "S2", "S3", "S4"]
    env = jaxcluster.make("SentinelTask3-v0")
    scores = jaxcluster.evaluate(env, env.baselines["trust"], episodes=20).metrics["score"]
    assert [row["score"] for row in rows[40:60]] == pytest.approx(scores, abs=1e-4)
    assert list(summary) == sorted(POLICIES) and summary["trust"]["avg_score"] == pytest.approx(scores.mean(), abs=1e-4)


def test_one_controller_runs_through_all_tasks_and_policies(report):
    written = report("--task", "all", "--episodes", "7", "--adaptive", "--reset-difficulty", "--out", "a/b.json")
    rows = written["episodes"]
    profiles = [row["difficulty_profile"] for row in rows]
    assert [row["task_type"] for row in rows] == [f"task{n}" for n in (1, 2, 3) for _ in range(28)]
    assert [profile["episodes_seen"] for profile in profiles] == list(range(1, 85))
    assert written["difficulty_controller"] == profiles[-1] and written["summary"]["blind"]["episodes"] == 21
    # Nothing is detected on task1, so the 20th episode makes it easier; task2 has no attacks to divide by.
    assert [profile["adversarial_threshold"] for profile in profiles[18:21]] == [0.7, 0.75, 0.75]
    detections = statistics.mean(row["attack_detections"] for row in rows[30:50])
    assert profiles[49]["rolling_detection_rate"] == pytest.approx(detections, abs=1e-3)


def test_a_trained_run_is_a_further_policy(report, tmp_path):
    train(jaxcluster.make("SentinelTask2-v0"), {"steps": 64, "num_envs": 2}, out=tmp_path / "mine")
    written = report("--policy", "mine")  # the default report's compile serves the baselines
    assert [row["policy"] for row in written["episodes"][::20]] == [*POLICIES, "mine"]


@pytest.mark.parametrize(
    "words", [["--episodes", "0"], ["--task", "task4"], ["--policy", "no/run"], ["--out", "."], ["--adaptve"]]
)
def test_mistakes(words, capsys):
    assert main(words) == 2
    assert capsys.readouterr().err.count("\n") == 1
