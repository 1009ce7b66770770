"""A recurrent run, an adversary and a run of self-play. Like `format-1`, they are never written again.

Each was made with `--num-envs 32 --minibatches 2 --width 8 --steps 2e5`, by `train --recurrent`,
`attack Trust-v1 --policy blind` and `train Trust-v1 --self-play`.
"""

import shutil
from pathlib import Path

import pytest

import jaxcluster
from jaxcluster.agents import load_policy

KINDS = Path(__file__).with_name("kinds")


@pytest.fixture
def resume(command, tmp_path):
    def run(line, kind):
        folder = shutil.copytree(KINDS / kind, tmp_path / kind)
        result = command(f"{line} --resume --out {folder} --json")
        assert (folder / "checkpoint.npz").read_bytes() == (KINDS / kind / "checkpoint.npz").read_bytes()
        assert result["steps"] == 200_704
        return result

    return run


@pytest.mark.parametrize(("kind", "id", "earned"), [("recurrent", "Trust-v0", 0.24), ("self-play", "Trust-v1", 0.45)])
def test_a_scheduler_resumes_with_its_whole_state_and_plays_as_it_did(resume, kind, id, earned):
    resume("train --eval-episodes 0", kind)
    played = jaxcluster.evaluate(jaxcluster.make(id), load_policy(KINDS / kind), 256)
    assert played.returns.mean() == pytest.approx(earned, abs=0.04)


def test_an_adversary_resumes_with_its_whole_state_and_does_its_harm(resume):
    assert resume("attack --episodes 128", "adversary")["attacked_return"] == pytest.approx(-0.425, abs=0.1)
