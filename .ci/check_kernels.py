"""Compiles every id's step and the update of Trust-v0 for an H100, and fails if a count is above its budget.

The counts depend on the version of jax, which kernels.json names. `--write` stores them as the new budget.
"""

import json
import sys
from pathlib import Path

import jax

import jaxcluster
from jaxcluster.cli import bench_compiled
from jaxcluster.testing import census, speed

BUDGET = Path(__file__).with_name("kernels.json")

census.device("h100")
found = {}
for id in jaxcluster.env_ids():
    env = jaxcluster.make(id)
    policy = env.baselines[speed.usual_policy(env)]
    found[id] = bench_compiled.of_a_step("h100", env, policy, env.default_params, census.EPISODES)
env = jaxcluster.make("Trust-v0")
found["PPO"] = bench_compiled.of_an_update("h100", env, env.default_params)
for name, figures in found.items():
    print(name, {figure: round(value, 1) for figure, value in figures.items()})

counts = {
    name: {figure: value for figure, value in figures.items() if figure.startswith(("kernels", "host_waits"))}
    for name, figures in found.items()
}
if "--write" in sys.argv:
    BUDGET.write_text(json.dumps({"jax": jax.__version__, "most": counts}, indent=2) + "\n")
budget = json.loads(BUDGET.read_text())
assert budget["jax"] == jax.__version__, f"the budget is for jax {budget['jax']}"
assert all(own["kernels"] > 0 for own in counts.values()), "no kernels were found, so the counting is broken"
above = [
    f"{name} has {value} {figure}, and a budget of {budget['most'][name][figure]}"
    for name, figures in counts.items()
    for figure, value in figures.items()
    if value > budget["most"][name][figure]
]
sys.exit("\n".join(above) or None)
