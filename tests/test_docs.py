import importlib
import inspect
import re
from pathlib import Path

import jax
import pytest

import jaxcluster
from jaxcluster.core import registry
from jaxcluster.core.settings import plain_values
from jaxcluster.core.trees import named_leaves
from jaxcluster.envs.autotune import ACTIONS, StateEncoder
from jaxcluster.envs.autotune.dynamics import TERMS
from jaxcluster.envs.autotune.observe import SETTINGS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [str(path.relative_to(ROOT)) for path in PAGES if "```python" in path.read_text()],
)
def test_the_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_entries", dict(registry._entries))
    samples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert samples
    exec(compile(re.sub(r"STEPS = \S+", "STEPS = 1", "\n".join(samples)), page, "exec"), {"__name__": __name__})


@pytest.mark.parametrize(
    ("id", "page"),
    [
        ("Trust-v0", "trust.md"),
        ("SentinelTask3-v0", "sentinel.md"),
        ("Fleet-v0", "fleet.md"),
        ("Queue-v0", "queue.md"),
        ("Dag-v0", "dag.md"),
        ("Placement-v0", "placement.md"),
        ("Health-v0", "health.md"),
    ],
)
def test_the_page_names_every_field_and_no_other(id, page):
    env = jaxcluster.make(id, **{"packing": True} if id == "Fleet-v0" else {})
    named = set(re.findall(r"`([\w.]+)`", (ROOT / "docs" / page).read_text()))
    fields = set(named_leaves(env.observation_space.spaces))
    parts = {field.partition(".")[0] for field in fields}
    assert {name for name in named if name in fields or ("." in name and name.partition(".")[0] in parts)} == fields
    terms = jax.eval_shape(env.reset, jax.random.key(0), env.default_params)[1].info.keys() - {
        "illegal_action",
        "detected",
    }
    assert named >= {*plain_values(env), *plain_values(env.default_params), *env.baselines, *terms}


def test_the_autotune_page_numbers_every_entry_and_action_and_names_every_setting():
    env, text = jaxcluster.make("Autotune-v0"), (ROOT / "docs/autotune.md").read_text()
    numbered = [(int(number), name) for number, name in re.findall(r"^\| (\d+) \| `(\w+)`", text, re.MULTILINE)]
    assert numbered == [*enumerate(StateEncoder.names + SETTINGS), *enumerate(ACTIONS)]
    settings = [name for one in (env, env.default_params, *env.baselines.values()) for name in plain_values(one)]
    metrics = jax.eval_shape(lambda: env.metrics(env.reset(jax.random.key(0), env.default_params)[0]))
    assert set(re.findall(r"`(\w+)`", text)) >= {*settings, *env.baselines, *TERMS, *metrics}


PUBLIC = [
    "jaxcluster",
    *re.findall(
        r"^::: (jaxcluster\.\S+)", "".join(page.read_text() for page in (ROOT / "docs/reference").iterdir()), re.M
    ),
]


def public_names(module):
    return dir(jaxcluster) if module == "jaxcluster" else importlib.import_module(module).__all__


def test_pages_and_examples_use_public_names_alone():
    for path in [*PAGES, *(ROOT / "examples").glob("*.py")]:
        for module, names in re.findall(r"^from (jaxcluster\S*) import (.*)", path.read_text(), re.M):
            assert module in PUBLIC and set(names.split(", ")) <= set(public_names(module)), path
        assert path.stem == "compatibility" or "jaxcluster.core" not in path.read_text(), path


@pytest.mark.parametrize("module", PUBLIC)
def test_public_functions_document_their_arguments(module):
    found = importlib.import_module(module)
    for name in set(found.__all__) - {"__version__"}:
        thing = getattr(found, name)
        if inspect.isclass(thing):
            assert thing.__doc__ and not thing.__doc__.startswith(f"{name}("), f"{name} has no docstring"
        if inspect.isfunction(thing := inspect.unwrap(thing)):
            documented = re.findall(r"^ +\**(\w+): ", (inspect.getdoc(thing) or "").partition("Args:")[2], re.M)
            assert set(inspect.signature(thing).parameters) <= set(documented), name
