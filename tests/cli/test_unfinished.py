"""Wherever scores are shown or ranked, unfinished jobs are named and ratios are pooled."""

import csv
import dataclasses
import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from jaxcluster.agents import sweep
from jaxcluster.cli import main
from jaxcluster.core import metrics
from tests.probes import TINY_SWEEP, TINY_TRAINING, Probe

ENV = "tests.cli.test_unfinished:Leaves"


@dataclasses.dataclass(frozen=True)
class Leaves(Probe):
    """Leaves a job if `scale` is above 1. On heads it has two bad results and catches both; on tails it has none."""

    def reset(self, key, params):
        state, timestep = super().reset(key, params)
        return state | {"left": jnp.int32(params.scale > 1)}, timestep

    def metrics(self, state):
        caught = state["coin"].astype(jnp.float32)
        return {"unfinished_jobs": state["left"], "detection_rate": caught, "bad_results": 2 * caught}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def streams(line):
        assert main(line.split()) == 0
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return streams


def test_evaluate_and_grids(run):
    out, err = run(f"evaluate {ENV} --episodes 16 --scale 2")
    assert "random left jobs unfinished in 16 episodes" in err and "left jobs unfinished" in out
    out, err = run(f"evaluate {ENV} --episodes 16 --json --csv each.csv")
    assert "unfinished" not in err
    assert json.loads(out)["policies"]["random"]["detection_rate"] == pytest.approx({"mean": 1, "low": 1, "high": 1})
    with open("each.csv") as file:
        assert {float(row["detection_rate"]) for row in csv.DictReader(file)} == {0, 1}

    out, err = run(f"evaluate {ENV} --episodes 16 --grid scale=1,2 --csv grid.csv")
    assert "random left jobs unfinished at 1 of 2 point(s)" in err
    assert [line.split()[0] for line in out.splitlines() if "jobs unfinished" in line] == ["2"]
    with open("grid.csv") as file:
        assert [float(row["detection_rate"]) for row in csv.DictReader(file)] == pytest.approx([1, 1])


@pytest.mark.parametrize("scale", [1, 2])
def test_pictures(scale, run):
    err = run(f"render {ENV} --scale {scale} --out episode.svg").err
    assert ("random left jobs unfinished" in err) == (scale > 1)
    assert ("(jobs unfinished)" in Path("episode.svg").read_text()) == (scale > 1)


def test_sweeps_and_their_reports(run):
    file = TINY_SWEEP | {"env": ENV, "eval_presets": [], "grid": {"scale": [1.0, 2.0]}}
    with pytest.warns(UserWarning) as caught:
        result = sweep(file, "sweep")
    said = " ".join(str(one.message) for one in caught)
    assert "1 of 2 configuration(s) left jobs unfinished" in said and "in its fresh episodes" in said
    assert {entry["configuration"]: entry["unfinished_jobs"] for entry in result.ranking} == {0: 0, 1: 1}
    assert [member["detection_rate"] for member in result.members] == pytest.approx([1, 1])

    lines = [f"{name} = {json.dumps(value)}" for name, value in file.items() if not isinstance(value, dict)]
    Path("s.toml").write_text("\n".join([*lines, "[score]\nepisodes = 64\n[grid]\nscale = [1.0, 2.0]"]))
    out, err = run("sweep s.toml --out sweep --resume")
    assert out.count("(jobs unfinished)") == 1 and "1 of 2 configuration(s) left jobs unfinished" in err
    assert "configuration 1 left jobs unfinished" in run("compare sweep 0 1").err
    run("report sweep --episodes 0")
    page = Path("sweep/report.html").read_text()
    assert page.count("(jobs unfinished)") == 1 and "1 of 2 configuration(s) left jobs unfinished" in page


def test_the_closing_table_and_the_report_of_a_run(run):
    flags = "".join(f" --{name.replace('_', '-')} {value}" for name, value in TINY_TRAINING.items())
    out, err = run(f"train {ENV} --scale 2 {flags} --out run --eval-episodes 16 --eval-presets")
    assert out.count("left jobs unfinished") == 2 and "agent left jobs unfinished in 16 episodes" in err
    run("report run")
    assert "left unfinished by agent, random, the agent in training" in Path("run/report.html").read_text()


def test_ratios_are_pooled_over_presets_too():
    calm = {"liar_jct": np.array([0, 0, 4.0]), "lying_jobs": np.array([0, 0, 1])}
    harsh = {"liar_jct": np.array([0, 2, 8.0]), "lying_jobs": np.array([0, 1, 3])}
    both = metrics.joined([calm, harsh]) | {f"{name}/harsh": values for name, values in harsh.items()}
    assert both["liar_jct"].tolist() == [0, 2, 7]
    means = {name: values.mean() for name, values in metrics.for_means(both).items()}
    assert (means["liar_jct"], means["liar_jct/harsh"]) == pytest.approx((30 / 5, 26 / 4))
