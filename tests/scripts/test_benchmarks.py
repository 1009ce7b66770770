"""The measuring scripts run, on the least that they accept. What they measure is not judged here."""

import pytest

import jaxcluster
from jaxcluster.core.curriculum import Dial
from jaxcluster.testing import speed
from scripts import bench_all, bench_autotune, bench_scale, bench_sentinel, bench_sweep, compare_curricula
from tests.probes import TINY_TRAINING, Probe


def test_a_workload_counts_the_steps_that_it_takes():
    env = Probe()
    assert speed.stepping(env, env.baselines["random"], env.default_params, 1024).call() == 1024 * 244


@pytest.mark.parametrize(("wanted", "steps"), [(3, 110), (120, 110), (430, 440)])
def test_the_turns_of_bench_scale_add_up_to_whole_episodes(wanted, steps):
    assert bench_scale.steps_a_turn(wanted, length=330, turns=3) == steps


@pytest.mark.parametrize("old", ["", "\n| old |\n\n"])
def test_bench_all_replaces_one_table_and_nothing_else(old):
    rest = "<!-- end -->\ntext\n<!-- b -->\n<!-- end -->\n"
    page = bench_all.with_table(f"<!-- a -->\n{old}{rest}", "a", "versions\n| x |\n| 1 |\n\n| y |\n")
    assert page == f"<!-- a -->\n\n| x |\n| 1 |\n\n| y |\n\n{rest}"
    for name, printed in [("a", "no table"), ("c", "| x |\n")]:
        with pytest.raises(ValueError, match=f"no table {name}"):
            bench_all.with_table(page, name, printed)


@pytest.mark.slow
def test_bench_sentinel_says_when_it_has_no_original(monkeypatch, capsys):
    monkeypatch.setattr(speed, "_STEPS_PER_CALL", 1)
    bench_sentinel.main(["--rounds", "1", "--batch-sizes", "64"])
    out = capsys.readouterr().out
    assert "estimated from a yardstick" in out and out.count("64 episodes") == 2


@pytest.mark.slow
def test_bench_sweep_counts_the_compiles_of_its_commands(monkeypatch, capsys):
    monkeypatch.setattr(bench_sweep, "SHORT", TINY_TRAINING | {"env": "tests.probes:Probe"})
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    bench_sweep.main(["time", "--members", "3", "--commands", "1"])
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:4]]
    assert [(row[0], row[3]) for row in rows] == [("| `train` commands, scaled from 1", "3 |"), ("| one sweep", "1 |")]


def test_bench_sweep_takes_turns_with_a_single_run(monkeypatch, capsys):
    turns = []
    single = speed.Workload(lambda: turns.append(1) or sum(range(10**6)))
    monkeypatch.setattr(bench_sweep, "SHORT", {"env": "tests.probes:Probe", "steps": 9000, "width": 2})
    monkeypatch.setattr(bench_sweep, "training", lambda env: single)
    bench_sweep.compare_rate(3)
    assert len(turns) == 3 and "ratio: " in capsys.readouterr().out


def test_bench_autotune_times_both_loops(capsys):
    bench_autotune.main(["vector", "--id", "tests.probes:Probe", "--num-envs", "3", "--turns", "1"])
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:4]]
    assert [row[0] for row in rows] == ["| jitted Python loop", "| `VectorEnv`"] and rows[1][3] == "1.00"


def test_compare_curricula_trains_under_each(tmp_path, monkeypatch, capsys):
    class Calmable(Probe):
        presets = {name: Probe.default_params.replace(scale=x) for x, name in enumerate(["calm", "default", "harsh"])}
        dials = (Dial("scale", ("scale",), lambda state: (1, 1), 0.8, 0.7),)

    monkeypatch.setattr(jaxcluster, "make", lambda id: Calmable(), raising=False)
    assert compare_curricula.main(["--out", str(tmp_path), "--seeds", "0", "--steps", "1", "--episodes", "2"]) == 0
    assert "| agent, `uniform` | 0.000 (0.000) | 1.000 (1.000) | 2.000 (2.000) |" in capsys.readouterr().out
    assert {path.name for path in tmp_path.iterdir()} == {"adaptive-0", "fixed-0", "uniform-0"}
