"""Run outside the checkout: the installed package holds every module, and every environment steps."""

import importlib.metadata
import sys
from pathlib import Path

import jax

import jaxcluster

root = Path(sys.argv[1])
assert not Path(jaxcluster.__file__).is_relative_to(root), "the checkout was imported"
installed = {str(path) for path in importlib.metadata.files("jaxcluster") or [] if path.suffix == ".py"}
expected = {str(path.relative_to(root)) for path in (root / "jaxcluster").rglob("*.py")}
expected |= {f"jaxcluster/{path.relative_to(root)}" for path in (root / "agents").rglob("*.py")}
assert installed == expected, installed ^ expected

shipped = {f"jaxcluster/{path.relative_to(root)}" for path in (root / "agents/shipped").glob("*/*")}
assert shipped and shipped <= set(map(str, importlib.metadata.files("jaxcluster") or [])), "agents are missing"

play = jax.jit(jaxcluster.rollout, static_argnums=0)
for id in jaxcluster.env_ids():
    env = jaxcluster.make(id)
    steps = play(env, env.baselines["random"], jax.random.key(0))
    assert (steps.terminated | steps.truncated).any(), id
print(f"{len(installed)} modules installed; jax {jax.__version__}")
