"""What conftest.py promises of how tests are compiled."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.conftest import HAS_OLD_EMITTERS

pytestmark = pytest.mark.skipif(
    not HAS_OLD_EMITTERS or jax.default_backend() != "cpu", reason="there is only one kind of emitter here"
)


@jax.jit
def fused(x):
    return jnp.sin(x) * x + 1


def has_fusion_emitters():
    """They leave their name in the code."""
    return b"fusion_kernel_emitter" in fused.lower(np.ones(64, np.float32)).compile().runtime_executable().serialize()


@pytest.fixture(scope="module")
def in_a_wider_fixture():
    return has_fusion_emitters()


def test_an_ordinary_test_compiles_quickly():
    assert not has_fusion_emitters()


@pytest.mark.reference
def test_a_reference_test_gets_the_users_code_though_another_compiled_the_function_first(in_a_wider_fixture):
    assert in_a_wider_fixture and has_fusion_emitters() and not jax.config.read("jax_disable_most_optimizations")
