"""What `register` is given serves every command, as a built-in family's parts do."""

import json
import shutil
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import jaxcluster
from jaxcluster import spaces
from jaxcluster.agents import PPO, Memory, MlpNetwork, TrainConfig, load_policy, load_run, train
from jaxcluster.core import catalogue, families, registry
from jaxcluster.wrappers import AutoReset, FlatAction, GymnaxEnv, Wrapper
from tests.probes import TINY_TRAINING, Probe, Recall

EXAMPLE = Path(__file__).parents[1] / "examples" / "own_environment.py"
ID = "own_environment:Balance"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_entries", dict(catalogue.BUILT_IN))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("own_environment", None)


@pytest.mark.slow
def test_the_example_works_in_every_command(command):
    shutil.copy(EXAMPLE, ".")
    trained = command(f"train {ID} --out run --eval-presets --eval-episodes 256 --json")
    assert trained["differences"]["shortest"]["return"]["high"] < 0
    assert json.loads(Path("run/config.json").read_text())["network"]["kind"] == "own_environment:EachServer"
    assert command(f"train {ID} --out run --resume --eval-episodes 256 --json") == trained

    scored = command(f"evaluate {ID} --policy run --episodes 256 --json")
    assert scored["policies"]["run"] == trained["policies"]["agent"]
    assert "never imports code" in command("evaluate --policy run", 2)[1]
    assert command(f"tune {ID} --policy shortest --episodes 256 --rounds 2 --json")["gain"]["low"] > 0
    command(f"render {ID} --policy shortest --num-servers 3 --out picture.svg")
    assert "server 2, speed" in Path("picture.svg").read_text() and "requests left" in Path("picture.svg").read_text()
    assert "between 1 and 64" in command(f"evaluate {ID} --num-servers 65", 2)[1]

    Path("sweep.toml").write_text(
        f'env = "{ID}"\neval_presets = ""\n[grid]\nlearning_rate = [0, 0.01]\n[score]\nepisodes = 256'
    )
    winner = command("sweep sweep.toml --out sweep --json")["winner"]
    assert winner["settings"] == {"learning_rate": 0.01}

    env = jaxcluster.make("Balance-v0")
    jaxcluster.testing.check_env(env)
    run = load_run(Path("sweep", winner["runs"][0]), env=env)
    assert type(run.policy.network).__name__ == "EachServer" and "stalls_dial" in run.history[-1]


class Reversed(FlatAction):
    def decode(self, action):
        return 1 - action


class Blurred(Wrapper):
    observation_space = spaces.Box(0, 2, (2,))


def test_a_memory_a_flat_action_and_weights_can_be_registered():
    first_sight = Memory(first=lambda seen: seen)
    parts = {"memory": first_sight, "flat_action": lambda env: Reversed(env.action_space), "pretrained": "run"}
    jaxcluster.register("Recall-v0", Recall, **parts)
    env = jaxcluster.make("Recall-v0")
    trained = train(env, TINY_TRAINING | {"steps": 4000, "remember": True, "eval_presets": ""}, out="run")
    assert jaxcluster.compare(env, "pretrained", 64, greedy=True).means["pretrained"]["return"].mean == 1

    run = load_run("run")
    assert run.env == env and run.config.remember and run.history == trained.history and "4,000 steps" in repr(run)
    assert jax.tree.all(jax.tree.map(jnp.array_equal, run.policy.weights, trained.policy.weights))
    assert GymnaxEnv(env)._bridge.actions.decode(0) == 1
    with pytest.raises(ValueError, match="name it with `network=`"):
        load_policy("run")


def test_parts_pass_through_only_those_wrappers_that_leave_the_spaces_alone():
    network = MlpNetwork((2,), None, 3)
    jaxcluster.register("Probe-v0", "tests.probes:Probe", network=network, picture="jaxcluster.viz.plain:PlainPicture")
    for env in (jaxcluster.make("Probe-v0"), jaxcluster.make("tests.probes:Probe"), Probe(), AutoReset(Recall())):
        assert PPO(env).network is network
    assert PPO(Blurred(Probe())).network != network
    assert families.picture(Probe()) and not families.picture(Recall()) and not families.picture(Wrapper(Probe()))
    for setting in ({"width": 5}, {"recurrent": True}, {"remember": True}):
        with pytest.raises(ValueError, match=next(iter(setting))):
            PPO(Probe(), TrainConfig(**setting))


def test_a_run_whose_environment_cannot_be_rebuilt_still_opens():
    shutil.copytree(Path(__file__).parent / "stored" / "format-1" / "run", "run")
    assert load_run("run").history and load_run("run").params == load_run("run").env.default_params
    recipe = json.loads(Path("run/config.json").read_text())
    recipe["env"]["id"] = "mine:Env"
    Path("run/config.json").write_text(json.dumps(recipe))
    run = load_run("run")
    assert run.policy.weights and run.config.steps
    with pytest.raises(ValueError, match=r"needs its environment as `env=`.*mine:Env"):
        _ = run.env


def test_options_need_a_dataclass_and_make_leaves_an_instance_alone(monkeypatch):
    class Forgetful(Wrapper):
        size: int = jaxcluster.option(3)

    shared = Probe()
    jaxcluster.register("Forgetful-v0", Forgetful)
    jaxcluster.register("Shared-v0", lambda: shared)
    with pytest.raises(ValueError, match="needs @dataclasses"):
        jaxcluster.make("Forgetful-v0")
    assert jaxcluster.make("Shared-v0").id == "Shared-v0" and shared.id is None
