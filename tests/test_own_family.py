"""What `register` is given serves every command, as a built-in family's parts do."""

import dataclasses
import functools
import json
import shutil
import sys
from pathlib import Path
from typing import Generic, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest

import jaxcluster
from jaxcluster import spaces
from jaxcluster.agents import (
    PPO,
    Categorical,
    Independent,
    Memory,
    MlpNetwork,
    TrainConfig,
    load_policy,
    load_run,
    train,
)
from jaxcluster.cli import main
from jaxcluster.core import catalogue, families, registry
from jaxcluster.core.frozen import copy_with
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
def test_the_example_works_in_every_command(command, capsys, monkeypatch):
    shutil.copy(EXAMPLE, ".")
    trained = command(f"train {ID} --out run --eval-presets --eval-episodes 256 --json")
    assert trained["differences"]["shortest"]["return"]["high"] < 0
    assert json.loads(Path("run/config.json").read_text())["network"]["kind"] == "own_environment:EachServer"
    assert command(f"train {ID} --out run --resume --eval-episodes 256 --json") == trained

    scored = command(f"evaluate {ID} --policy run --episodes 256 --json")
    assert scored["policies"]["run"] == trained["policies"]["agent"]
    with monkeypatch.context() as unimported:
        unimported.delitem(sys.modules, "own_environment")
        assert "never imports code" in command("evaluate --policy run", 2)[1]
    noted = f"evaluate {ID} --policy run --num-servers 3 --episodes 2"
    assert main(noted.split()) == 0 and "trained with other options: num_servers=4" in capsys.readouterr().err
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
    run = load_run(Path("sweep", winner["runs"][0]))
    assert type(run.policy.network).__name__ == "EachServer" and "episodes_at/stalls/2" in run.history[-1]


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
    with pytest.raises(ValueError, match="has a pretrained of its own"):
        jaxcluster.evaluate(env, load_policy("pretrained"))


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


class Scaled(nn.Module):
    scale: float = 1.0

    @nn.compact
    def __call__(self, observation):
        return Categorical(self.scale * nn.Dense(2)(observation)), nn.Dense(1)(observation)  # a value of shape [1]


def scaled(scale, env):
    return Scaled(scale)


def test_a_run_is_the_same_under_an_id_and_its_class_and_keeps_its_network(command):
    jaxcluster.register("Probe-v0", Probe, network=functools.partial(scaled, 2.0))
    env, settings = jaxcluster.make("Probe-v0"), TINY_TRAINING | {"steps": 1, "width": 24, "eval_presets": ""}
    train(env, settings, out="run")
    command("train tests.probes:Probe --resume --out run --eval-episodes 0")
    assert load_run("run").policy.network == Scaled(2.0)

    recipe = json.loads(Path("run/config.json").read_text())
    recipe["env"]["id"], recipe["network"]["options"]["scale"] = "tests.probes:Probe", 3.0
    Path("run/config.json").write_text(json.dumps(recipe))
    assert load_run("run").env == env
    with pytest.raises(ValueError, match="not the one that is registered"):
        load_policy("run", env=env)


@pytest.mark.parametrize(
    ("distribution", "error", "message"),
    [
        (lambda logits: logits, ValueError, "such as Categorical"),
        (lambda logits: Independent([Categorical(logits)] * 2), ValueError, "gives actions of shape"),
        (Categorical, UserWarning, "has 3 logits, and the environment 2 actions"),
    ],
)
def test_a_network_that_does_not_fit_the_actions_is_named(distribution, error, message):
    class Misfit(nn.Module):
        @nn.compact
        def __call__(self, observation):
            return distribution(nn.Dense(3)(observation)), 0.0

    with pytest.raises(error, match=message):
        jax.eval_shape(PPO(Probe(), network=Misfit()).init, jnp.uint32(0))


def test_a_name_or_a_class_in_place_of_the_thing_is_named():
    class Reading(Probe):
        def __init__(self):
            Path("missing.csv").read_text()

    env = Probe()
    jaxcluster.register("Reading-v0", Reading)
    jaxcluster.register("Numbered-v0", Recall, flat_action=jaxcluster.wrappers.NumberedActions)
    for mistake, message in [
        (lambda: train("Trust-v0"), "jaxcluster.make"),
        (lambda: load_run("run", env="Trust-v0"), "jaxcluster.make"),
        (lambda: PPO(env, network=Scaled), "an instance of a Flax module"),
        (lambda: jaxcluster.evaluate(env, "random"), "an instance of Policy"),
        (lambda: jaxcluster.evaluate(env, env.baselines["random"], params="harsh"), "env.presets"),
        (lambda: jaxcluster.make("Reading-v0"), "cannot read missing.csv"),
        (lambda: GymnaxEnv("Numbered-v0").action_space(), "is given the environment alone"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()


def test_subclasses_may_forward_attributes_have_slots_and_be_generic():
    T = TypeVar("T")

    class Forwarding(Generic[T], Wrapper):
        def __init__(self):
            super().__init__(AutoReset(Probe()))
            self._layers = 3

        def __getattr__(self, name):
            return getattr(self.env, name)

    @dataclasses.dataclass(slots=True)
    class Slotted(Generic[T], jaxcluster.Policy[T, int]):
        action: int

        def act(self, key, memory, observation):
            return memory, self.action

    jaxcluster.register("Forwarding-v0", Forwarding)
    env = jaxcluster.make("Forwarding-v0")
    assert env.id == "Forwarding-v0" and type(env.episodic().env) is Probe and PPO(env).network
    assert copy_with(Slotted(1), note="a").action == 1
