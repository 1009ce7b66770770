"""A run that was trained in the user's own code never plays without it unremarked."""

import json
import shutil
from pathlib import Path

import pytest

import jaxcluster
from jaxcluster.agents import load_policy, recipe
from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.policy import SHIPPED
from jaxcluster.cli import building, main
from jaxcluster.wrappers import AutoReset, Wrapper


class Foggy(Wrapper):
    pass


def foggy():
    return AutoReset(Foggy(jaxcluster.make("Autotune-v0")))


def run_in(env, folder):
    """The shipped agent, with the record that training in `env` leaves."""
    shutil.copytree(SHIPPED / "autotune", folder)
    record = recipe.describe(env, env.default_params, TrainConfig(), load_policy(folder).network)
    config = Path(folder, "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"env": record["env"]}))
    return str(folder)


@pytest.mark.parametrize(
    "line", ["evaluate --policy static --policy", "render --out a.svg --policy", "train --init-from"]
)
def test_the_environment_is_not_guessed(command, tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    out, err = command(f"{line} {run_in(foggy(), 'run')}", 2)
    assert not out and f"trained inside {__name__}:Foggy" in err and "or name Autotune-v0" in err


def test_another_environment_gets_a_warning_and_its_own_none(tmp_path, capsys):
    plain, named = jaxcluster.make("Autotune-v0"), jaxcluster.make(f"{__name__}:foggy")
    runs = {"Foggy": run_in(foggy(), tmp_path / "python"), "foggy": run_in(named, tmp_path / "command")}
    building.policies([*runs.values(), run_in(AutoReset(plain), tmp_path / "plain")], named)
    assert not capsys.readouterr().err
    for name, run in runs.items():
        building.policies([run], plain)
        assert f"trained in {__name__}:{name}, and plays here in Autotune-v0 without it" in capsys.readouterr().err


@pytest.mark.parametrize(("module", "warned"), [("__main__", False), ("another", True)])
def test_a_wrapper_of_the_same_name_counts_only_if_it_was_in_the_script(tmp_path, capsys, module, warned):
    namesake = type("Foggy", (Wrapper,), {"__module__": module})
    building.policies([run_in(namesake(jaxcluster.make("Autotune-v0")), tmp_path / "run")], foggy())
    assert ("warning" in capsys.readouterr().err) == warned


def test_bench_warns_too(tmp_path, capsys):
    assert main(["bench", "Autotune-v0", "--policy", run_in(foggy(), tmp_path / "run"), "--batch-sizes", "1e9"]) == 2
    assert "Foggy, and plays here" in capsys.readouterr().err
