import pytest

import jaxcluster
from jaxcluster.core import registry
from tests.probes import Probe


@pytest.fixture(autouse=True)
def private_registry(monkeypatch):
    monkeypatch.setattr(registry, "_entries", dict(registry._entries))


def test_register_then_make():
    jaxcluster.register("Probe-v0", Probe)
    jaxcluster.register("Probe-v1", "tests.probes:Probe")
    assert {"Trust-v0", "Probe-v0", "Probe-v1"} <= set(jaxcluster.env_ids())
    env = jaxcluster.make("Probe-v1", max_steps=3)
    assert (env.id, env.max_steps) == ("Probe-v1", 3)


def test_an_environment_knows_what_would_build_it_again():
    assert registry.options_of(jaxcluster.make("tests.probes:small")) == {}
    assert registry.options_of(jaxcluster.make("Trust-v0", num_gpus=2))["num_jobs"] == 30


@pytest.mark.parametrize(("id", "message"), [("Probe", "name and a version"), ("Trust-v0", "already registered")])
def test_register_refuses(id, message):
    with pytest.raises(ValueError, match=message):
        jaxcluster.register(id, Probe)


@pytest.mark.parametrize(
    ("id", "options", "message"),
    [
        ("trust", {}, "did you mean 'Trust-v0'"),
        ("Trust-v0", {"num_gpu": 4}, "did you mean 'num_gpus'"),
        ("Trust-v0", {"num_gpus": 0}, "num_gpus must be between 1 and 4,096"),
        ("Trust-v0", {"num_jobs": 10**30}, "num_jobs must be between"),
        ("Trust-v0", {"num_jobs": 2.5}, "whole number"),
        ("SentinelTask1-v0", {"num_jobs": 4}, "unknown option"),
        ("no_such_module:Env", {}, "cannot import"),
        ("tests.probes:Prob", {}, "did you mean 'Probe'"),
        ("tests.probes:Idle", {}, "not a jaxcluster.Environment"),
    ],
)
def test_make_refuses(id, options, message):
    with pytest.raises(ValueError, match=message):
        jaxcluster.make(id, **options)
