import runpy
from pathlib import Path

import numpy as np
import pytest

from jaxcluster.core import catalogue, registry
from jaxcluster.envs.autotune import ACTIONS

FOLDER = Path(__file__).parents[1] / "examples"
SHOWS = {  # test_own_family.py has own_environment
    "vmapped_rollout": lambda ran: (np.diff(np.mean(np.asarray(ran["returns"]), 1)) < 0).all(),
    "vmapped_training": lambda ran: (
        ran["returns"].shape == (3, 3) and ran["returns"][1].min() > ran["returns"][0].max()
    ),
    "own_policy": lambda ran: ran["result"].differences["thermostat"]["return"].mean > 0,
    "colluding_ring": lambda ran: (returns := ran["main"]())["ring"] < returns["scripts"] - 0.03,
    "own_training_loop": lambda ran: ran["history"][-1] > ran["history"][0] + 30,
    "sweep_from_python": lambda ran: (
        ran["result"].winner["settings"]["learning_rate"] > 1e-3 and ran["advice"] in ACTIONS
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({path.stem for path in FOLDER.glob("*.py")} - {"own_environment"}))
def test_the_example_shows_what_it_says(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_entries", dict(catalogue.BUILT_IN))
    assert SHOWS[name](runpy.run_path(str(FOLDER / f"{name}.py")))
