"""What a run keeps of the files and the data that its environment was given."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.agents import MlpNetwork, TrainConfig, load_policy, recipe
from jaxcluster.agents.runs import RunFolder
from jaxcluster.core.errors import UsageError
from jaxcluster.core.settings import file_option
from jaxcluster.workloads import Throughputs
from tests.probes import Probe

ID = f"{__name__}:Reader"


@dataclasses.dataclass(frozen=True)
class Reader(Probe):
    log: Any = file_option("a file")
    other: Any = None


def described(env):
    return recipe.describe(env, env.default_params, TrainConfig(), MlpNetwork((2,)))


def recorded(**options):
    return described(jaxcluster.make(ID, **options))["env"]


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.txt").write_bytes(b"first")
    return Path.cwd() / "log.txt"


def test_a_run_follows_its_file_and_refuses_to_resume_with_another(log, command, monkeypatch):
    sizes = "--steps 8 --num-envs 2 --rollout-length 2 --minibatches 1 --width 2"
    command(f"train {ID} --log log.txt {sizes} --eval-episodes 0 --out run")
    stored = RunFolder("run").read_recipe()["env"]
    assert (stored["options"]["log"], stored["sha256"]) == (str(log), {"log": hashlib.sha256(b"first").hexdigest()})

    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    resume = f"train {ID} --resume --eval-episodes 0 --out ../run"
    command(resume)
    Path("moved.txt").write_bytes(b"first")
    log.write_bytes(b"second")
    assert f"the contents of its log have changed ({log} has" in command(resume, 2)[1]
    command(f"{resume} --log moved.txt")
    log.unlink()
    assert load_policy("../run").weights


def test_the_digest_is_of_the_file_as_it_was_read(log):
    env = jaxcluster.make(ID, log="log.txt")
    before = described(env)
    log.write_bytes(b"second")
    assert described(env) == before != described(jaxcluster.make(ID, log="log.txt"))


def test_what_counts_as_a_file(log):
    assert recorded(other="log.txt", log="a name")["sha256"] == {}
    assert recorded(other=Path("log.txt"))["options"]["other"] == str(log)
    by_hand = described(Reader(log=Path("log.txt")))["env"]
    assert (by_hand["options"]["log"], by_hand["sha256"]) == (str(log), recorded(log="log.txt")["sha256"])

    before = recorded(log=".")["sha256"]
    Path(".hidden").touch()
    assert recorded(log=".")["sha256"] == before
    log.write_bytes(b"second")
    assert recorded(log=".")["sha256"] != before


def test_data_in_memory_is_known_by_its_contents(tmp_path, command):
    def fleet(speed, model="a"):
        table = Throughputs(("only",), [model], [1], [[speed]])
        return described(jaxcluster.make("Fleet-v0", throughputs=table, prices={"only": np.float32(2)}))

    recipe.require_same(fleet(1), fleet(1), "run")
    for other in (fleet(1 + 1e-12), fleet(1, "b")):
        with pytest.raises(UsageError, match=r"throughputs\.sha256 was"):
            recipe.require_same(fleet(1), other, "run")
    RunFolder(tmp_path).write_recipe(fleet(1))
    assert "given its throughputs in memory" in command(f"train --resume --out {tmp_path}", 2)[1]

    long = np.arange(100)
    arrays = long, long + (long == 50), long.reshape(2, 50)
    assert len({json.dumps(recorded(other=array)) for array in (*arrays, long.copy())}) == 3


def test_short_arrays_and_dtypes_build_the_environment_again():
    options = described(jaxcluster.make("Fleet-v0", gpus=np.array([3, 1]), dtype=np.dtype("float32")))["env"]["options"]
    assert jaxcluster.make("Fleet-v0", **options) == jaxcluster.make("Fleet-v0", gpus="3,1")
    assert recorded(other=[np.float64, jnp.float32])["options"]["other"] == ["float64", "float32"]
