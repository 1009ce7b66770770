import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"core"},
    {"dynamics", "fairness", "workloads"},
    {"envs"},
    {"wrappers", "replay"},
    {"testing"},
    {"agents"},
    {"analysis"},
    {"viz"},
    {"cli"},
]
RANK = {package: rank for rank, packages in enumerate(LAYERS) for package in packages}
MODULES = {
    ".".join(("jaxcluster", *path.relative_to(base).with_suffix("").parts)).removesuffix(".__init__"): path
    for base, folder in [(ROOT / "jaxcluster", ROOT / "jaxcluster"), (ROOT, ROOT / "agents")]
    for path in folder.rglob("*.py")
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    assert len(MODULES) > 40
    for module, path in MODULES.items():
        own = module.split(".")[1:]
        if not own or own == ["__main__"]:
            continue
        for name in imports(path):
            root, *other = name.split(".")
            if root == "jaxcluster" and other:
                assert other[0] == own[0] or RANK[other[0]] < RANK[own[0]], f"{module} imports {name}"
                assert not own[0] == other[0] == "envs" or other[1] == own[1], f"{module} imports {name}"
            if RANK[own[0]] < RANK["agents"]:
                assert not name.startswith(("flax.linen", "optax")), f"{module} imports {name}"


def test_every_package_and_dependency_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert set(project["tool"]["setuptools"]["packages"]) == {
        m for m, path in MODULES.items() if path.stem == "__init__"
    }

    def undeclared(paths, requirements):
        used = {name.partition(".")[0] for path in paths for name in imports(path)}
        used = {"beautifulsoup4" if name == "bs4" else name for name in used}
        return used - sys.stdlib_module_names - {re.match(r"\w+", line)[0] for line in requirements} - {"jaxcluster"}

    needed, extras = project["project"]["dependencies"], project["project"]["optional-dependencies"]
    optional = [line for extra in ("slurm", "optuna", "tensorboard", "gymnasium", "viz") for line in extras[extra]]
    assert not undeclared(MODULES.values(), [*needed, *optional])
    for_tests = [*needed, *optional, *extras["test"], *extras["docs"], "tests", "scripts"]
    assert not undeclared([*(ROOT / "tests").rglob("*.py"), *(ROOT / "scripts").rglob("*.py")], for_tests)


@pytest.mark.slow
def test_importing_has_no_side_effects():
    program = f"""
import importlib, sys
import jaxcluster
assert "jax" not in sys.modules
for name in {sorted(MODULES)}:
    importlib.import_module(name)
for id in jaxcluster.env_ids():
    jaxcluster.make(id).presets
import jax
jax.config.update("jax_num_cpu_devices", 3)  # raises if a backend has started
assert jax.device_count("cpu") == 3
assert not {{"matplotlib", "optuna", "submitit", "tensorboardX", "cvxpy", "bs4"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT)
