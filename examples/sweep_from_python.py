"""Sweeps the learning rate over two seeds in runs/example-sweep, and asks its best agent for advice."""

from pathlib import Path

from jaxcluster.agents import load_policy, sweep
from jaxcluster.envs.autotune import Advisor

plan = {
    "env": "Autotune-v0",
    "steps": 50_000,
    "num_envs": 64,
    "seeds": 2,
    "grid": {"learning_rate": [1e-5, 4e-3]},
    "score": {"episodes": 64},
}
out = Path("runs/example-sweep")
result = sweep(plan, out, resume=out.exists())
for row in result.ranking:
    print(row["settings"], f"return {row['mean']:.1f}")

best = max(result.members, key=lambda member: member["return"])
advise = Advisor(load_policy(out / best["run"], greedy=True))
advice = advise({"queue_lengths": {"high": 400, "medium": 2500}, "gpu_utilization": 100, "cost_pressure": 0.5})
print(advice)
