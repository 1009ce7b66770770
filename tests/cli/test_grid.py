import csv

import pytest

import jaxcluster

SMALL = "evaluate --num-jobs 6 --num-gpus 3 --num-workers 2 --max-steps 24 --episodes 50 --preset harsh"


def test_a_grid_is_one_compile_for_each_policy_and_agrees_with_evaluate(command, tmp_path, compiles):
    grid = "--grid attack-probability=0:1:3 --grid suspicion=9,0.1"
    line = f"{SMALL} --policy blind --policy trust {grid} --csv {tmp_path}/grid.csv"
    report, printed = command(f"{line} --json"), command(line)
    assert compiles.count("_play_points") == 2

    env = jaxcluster.make("Trust-v0", num_jobs=6, num_gpus=3, num_workers=2, max_steps=24)

    def earned(attack, suspicion, seed=0):
        policy, params = env.baselines["trust"].replace(suspicion=suspicion), env.presets["harsh"]
        return jaxcluster.evaluate(env, policy, 50, seed, params.replace(attack_probability=attack)).returns.mean()

    with open(tmp_path / "grid.csv") as file:
        rows = list(csv.DictReader(file))
    assert [(row["policy"], row["attack_probability"], row["suspicion"]) for row in rows[1:5]] == [
        ("blind", "0.5", ""),
        ("blind", "1.0", ""),
        ("trust", "0.0", "9"),
        ("trust", "0.0", "0.1"),
    ]
    expected = [earned(attack, suspicion) for attack in (0, 0.5, 1) for suspicion in (9, 0.1)]
    assert [float(row["return"]) for row in rows[3:]] == pytest.approx(expected, abs=1e-6)
    for attack, tuned in zip((0, 0.5, 1), report["tuned"], strict=True):
        best = max((9, 0.1), key=lambda suspicion, attack=attack: earned(attack, suspicion))
        assert tuned["settings"] == {"attack_probability": attack, "suspicion": best}
        assert tuned["fresh"]["gain"]["mean"] == pytest.approx(
            earned(attack, best, 1) - earned(attack, 0.35, 1), abs=1e-6
        )
    assert f"{expected[-1]:.3f} ±" in printed and "on fresh episodes (seed 1)" in printed


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("attack_probabilty=0,1", "did you mean 'attack_probability'"),
        ("suspicion=1 --policy blind", "unknown parameter or constant"),
        ("attack_probability=0,2", "must be between 0 and 1"),
        ("attack_probability", "A,B,C"),
        ("attack_probability=0:1", "FIRST:LAST:COUNT"),
        ("degraded_penalty=0:1:3", "whole number"),
        ("num_gpus=2,4", "is static"),
        ("attack_probability=0,1 --attack-probability 1", "set twice"),
        ("prior=0,0", "a value of prior twice"),
        ("prior=true", "must be a number"),
        ("prior=0 --grid prior=1", "twice"),
        ("prior=0:1:1000 --grid spillover=0:1:1000", "the limit is 100,000"),
    ],
)
def test_a_mistake(command, grid, message):
    assert message in command(f"evaluate --grid {grid}", 2)[1]
