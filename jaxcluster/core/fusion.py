"""Control over how XLA compiles a step for each platform. Results are not affected."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata

T = TypeVar("T")
P = ParamSpec("P")

as_on_accelerator = jax.make_user_context(False)
"""`with as_on_accelerator(True)`, a CPU too takes an accelerator's branches, so that they can be tested on it."""


def by_platform(*arguments: Any, cpu: Callable[..., T], accelerator: Callable[..., T]) -> T:
    """Calls the function for the platform that the program is lowered for, which need not be the default one.

    Both are traced. Put what they share under `jax.jit`, and it is traced once.
    """
    if as_on_accelerator.value:
        return accelerator(*arguments)
    return jax.lax.platform_dependent(*arguments, cpu=cpu, default=accelerator)


def _zeros(tree: Any) -> Any:
    return jax.tree.map(jnp.zeros_like, tree)


def _same(tree: Any) -> Any:
    return tree


def _barrier(tree: T) -> T:
    if jax.__version_info__ < (0, 12):  # these drop barriers before they fuse, but never fuse across a loop
        return jax.lax.while_loop(lambda _: jax.lax.optimization_barrier(False), _zeros, tree)
    return jax.lax.optimization_barrier(tree)


@jax.jit
def accelerator_barrier(tree: T) -> T:
    """`tree` unchanged, but on an accelerator it is complete, and in memory, before anything reads it.

    A kernel that reads the old state while it writes the new one needs a copy of each array first. One that reads only
    what is fenced does not.
    """
    return by_platform(tree, cpu=_same, accelerator=jax.lax.optimization_barrier)


@jax.jit
def distinct_copy(tree: T, clock: jax.Array) -> T:
    """`tree` unchanged, if `clock` is not negative. It is for integers and flags that a step returns twice.

    XLA would copy each in a launch of its own. On an accelerator it cannot tell that these are the same, and so has one
    kernel write both.
    """

    def disguised(tree: T) -> T:
        return jax.tree.map(lambda leaf: jnp.where(clock < 0, ~leaf, leaf), tree)

    return by_platform(tree, cpu=_same, accelerator=disguised)


@jax.jit
def fusion_barrier(tree: T) -> T:
    """`tree` unchanged, but computed once and kept in memory.

    XLA gives each output its own loop, and repeats in it all the cheap operations that lead there.
    In a step with dozens of outputs, that multiplies the work.
    """
    return by_platform(tree, cpu=_barrier, accelerator=_same)


def with_fusion_barrier(function: Callable[P, T]) -> Callable[P, T]:
    """A decorator that puts a function's results behind `fusion_barrier`, so that its callers need not mention it."""

    @functools.wraps(function)
    def fenced(*arguments: P.args, **named: P.kwargs) -> T:
        return fusion_barrier(function(*arguments, **named))

    return fenced


def makes_one_kernel() -> bool:
    """Whether `as_one_kernel` may be used: on a CPU, and in the versions of JAX on which it has been tried."""
    return jax.default_backend() == "cpu" and jax.__version_info__ < (0, 13) and not as_on_accelerator.value


def as_one_kernel(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)` as one piece of machine code, in which a small operation costs only its arithmetic.

    XLA aborts the process if that holds a sort, a scatter, a matrix product or a callback, so it is for our own loops.
    They must close over no traced value. Under `vmap`, the members of the batch take turns.
    """

    @jax.custom_batching.sequential_vmap
    def call(*arguments: Any) -> T:
        # It also aborts on an argument that is not used. So an entry of each is handed back, and none may be seen to
        # be a constant, which XLA would write into the kernel in its place.
        arguments = jax.lax.optimization_barrier(arguments)
        results = jax.jit(lambda *given: (function(*given), jax.tree.map(lambda x: x.ravel()[:1], given)))(*arguments)
        return jax.lax.optimization_barrier(set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false"))[0]

    return call(*arguments)
