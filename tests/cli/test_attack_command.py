import json
import shutil

import numpy as np
import pytest

import jaxcluster
from jaxcluster.agents import checkpoint
from jaxcluster.agents.policy import SHIPPED
from jaxcluster.cli import main
from scripts import benchmarks

SIZES = "--num-jobs 6 --num-gpus 2 --num-workers 3 --max-steps 30"
ATTACK = f"attack Trust-v1 {SIZES} --policy blind --num-envs 16 --width 4 --steps 10240 --episodes 64"


@pytest.fixture(scope="module")
def adversary(tmp_path_factory):
    folder = tmp_path_factory.mktemp("attack") / "run"
    assert main(f"{ATTACK} --out {folder}".split()) == 0
    return folder


@pytest.mark.slow
def test_an_attack_resumes_and_loads_as_an_adversary(adversary, command, tmp_path, monkeypatch):
    def stop(row):
        if row["update"] == 7:
            raise KeyboardInterrupt

    monkeypatch.setattr(json, "stop", stop, raising=False)
    command(f"{ATTACK} --out {tmp_path} --callback json:stop", code=130)
    report = command(f"attack --resume --out {tmp_path} --episodes 64 --json")
    whole, resumed = (checkpoint.read(folder / "checkpoint.npz") for folder in (adversary, tmp_path))
    assert all(np.array_equal(whole[name], resumed[name]) for name in whole)
    returns = {name: figure["mean"] for name, figure in report["returns"].items()}
    assert list(returns) == ["scripted", *jaxcluster.make("Trust-v1")._game.scripts, "attack"]
    assert report["attacked_return"] == min(returns.values()) and returns["attack"] < returns["scripted"] - 0.1

    played = command(f"evaluate Trust-v1 {SIZES} --policy blind --adversary {adversary} --episodes 64 --json")
    assert played["policies"]["blind"]["return"]["mean"] == pytest.approx(returns["attack"], abs=1e-6)
    side = jaxcluster.load_run(adversary).env
    assert side.scheduler_name == "blind" and side.action_space.shape == (6,)


@pytest.mark.slow
def test_a_run_of_the_wrong_kind_is_refused(adversary, command, tmp_path):
    scheduler = shutil.copytree(SHIPPED / "trust-v1", tmp_path / "scheduler")
    for line, message in {
        f"evaluate Trust-v1 --policy {adversary}": "holds an adversary, and no scheduler; give it as --adversary",
        f"evaluate --policy {adversary}": "holds an adversary",
        f"train --resume --out {adversary}": "attack --resume",
        f"attack Trust-v1 --policy {adversary} --out {tmp_path}/new": "holds an adversary",
        f"attack --resume --out {adversary} --policy trust": "was blind and is now trust",
        f"attack --resume --out {scheduler}": "train --resume",
        f"evaluate Trust-v1 --adversary {scheduler}": "holds a scheduler, and no adversary",
        f"evaluate Trust-v1 --policy {SHIPPED / 'trust'}": "another kind of environment",
        f"evaluate Trust-v0 --policy {scheduler}": "another kind of environment",
        "evaluate Trust-v1 --adversary tests.probes:Idle": "a Deed for each",
        "evaluate Trust-v0 --adversary sneak": "unknown option",
        f"attack Trust-v0 --policy trust --out {tmp_path}/new": "needs an environment with an adversary",
        f"attack Trust-v1 --out {tmp_path}/new": "--policy",
        f"train Trust-v1 --pool-share 0.5 --out {tmp_path}/new": "no effect without --self-play",
    }.items():
        assert message in command(line, code=2)[1], line
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
def test_the_benchmark_tables_the_attacks_that_it_finds(adversary, tmp_path, capsys):
    shutil.copytree(adversary, tmp_path / "against-blind-0")
    assert benchmarks.main(f"trust-v1 table --out {tmp_path} --schedulers blind --episodes 32 --seed 0".split()) == 0
    lines = capsys.readouterr().out.splitlines()
    scripted, attacked = (
        [float(cell.strip(" *")) for cell in line.split("|")[2:-1]] for line in lines if line.startswith("| `blind`")
    )
    assert len(scripted) == 6 and attacked[1] == min(*scripted, attacked[0])
    assert "| against `blind` | 1 | 10,240 |" in lines


def test_a_conduct_of_your_own_is_drawn_where_it_strikes(command, tmp_path):
    line = f"render Trust-v1 {SIZES} --policy blind --adversary examples.colluding_ring:Ring --out {tmp_path}/a.svg"
    assert command(f"{line} --preset harsh --json")["policies"]["blind"]["poisoned_results"] > 0
    assert "worker strikes" in (tmp_path / "a.svg").read_text()
