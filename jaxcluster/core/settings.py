"""Declared settings: one declaration gives the type, the limits, the flag and the help text."""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, Self, dataclass_transform

import jax
import numpy as np

from jaxcluster.core.errors import UsageError, unknown

_INT32_MAX = 2**31 - 1
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclasses.dataclass(frozen=True)
class Declaration:
    default: Any
    help: str = ""
    low: float = -math.inf
    high: float = math.inf
    choices: Sequence[str] = ()
    static: bool = False
    file: bool = False
    count: bool = False  # a whole number, though its default is None

    def cast(self, name: str, value: Any) -> Any:
        """`value` in the setting's own type. Whatever is known on the host is checked too."""
        if self.static:
            return self._cast_static(name, value)
        dtype = jax.dtypes.canonicalize_dtype(np.asarray(self.default).dtype)
        if type(self.default) in (int, float):  # the same 32 bits whether or not x64 is on
            dtype = np.dtype(np.int32 if isinstance(self.default, int) else np.float32)
        if isinstance(value, jax.core.Tracer):
            return jax.lax.convert_element_type(value, dtype)
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise UsageError(f"{name} must be a number, not {value!r}")
        self._check_range(name, array, _INT32_MAX if dtype == np.int32 else _FLOAT32_MAX)
        if dtype.kind != "f" and np.any(array != np.round(array)):
            raise UsageError(f"{name} must be a whole number, not {value}")
        return array.astype(dtype)[()]

    def _cast_static(self, name: str, value: Any) -> Any:
        if self.choices and value not in self.choices:
            raise unknown(name, value, self.choices)
        if type(self.default) is bool and not isinstance(value, bool | np.bool_):
            raise UsageError(f"{name} must be true or false, not {value!r}")
        if type(self.default) is int or (self.count and value is not None):
            if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 != 0:
                raise UsageError(f"{name} must be a whole number, not {value!r}")
            value = math.floor(value)
            self._check_range(name, np.asarray(value), math.inf)
        elif type(self.default) is float:
            if isinstance(value, bool) or not isinstance(value, numbers.Real):
                raise UsageError(f"{name} must be a number, not {value!r}")
            self._check_range(name, np.asarray(value), math.inf)
        return value

    def _check_range(self, name: str, array: np.ndarray, largest: float) -> None:
        low, high = max(self.low, -largest), min(self.high, largest)
        wrong = ~np.asarray((array >= low) & (array <= high), bool)
        if wrong.any():
            raise UsageError(f"{name} must be between {low:,.12g} and {high:,.12g}, not {array[wrong][0]}")


def param(default: Any, help: str = "", *, low: float = -math.inf, high: float = math.inf) -> Any:
    """Declares a traced field of a `Params` class. Changing its value compiles nothing.

    The declaration also gives the field its flag on the command line, its row in `jaxcluster envs` and its limits
    in `tune`.

    Args:
        default: A float, an int or a bool, which makes the field float32, int32 or bool.
        help: What it means.
        low: The least value that is accepted.
        high: The largest.

    Returns:
        A dataclass field.
    """
    return _field(Declaration(default, help, low, high))


def probability(default: float, help: str) -> Any:
    return param(float(default), help, low=0, high=1)


def option(
    default: Any,
    help: str = "",
    *,
    low: float | None = None,
    high: float = math.inf,
    choices: Sequence[str] = (),
    count: bool = False,
) -> Any:
    """Declares a static field, such as a size, of an environment that is a frozen dataclass, or of a `Params` class.

    Each new value means a new compilation. An environment's options are arguments of `make`, flags on the command
    line and keys in a sweep, and a run records them.

    Args:
        default: An int, a float, a bool, a string or None.
        help: What it means.
        low: The least number that is accepted. For an int it is by default 1, or `default` if that is lower.
        high: The largest.
        choices: The strings that are accepted.
        count: It is a whole number, although its default is None.

    Returns:
        A dataclass field.
    """
    if low is None:
        low = -math.inf if type(default) is float else min(1, default) if type(default) is int else 1
    return _field(Declaration(default, help, low, high, choices, static=True, count=count))


def file_option(help: str = "") -> Any:
    """Declares an `option` that may name a file or a folder, and that is None by default.

    A run records the absolute path and the SHA-256, and refuses to resume if the contents have changed.

    Args:
        help: What it means.

    Returns:
        A dataclass field.
    """
    return _field(Declaration(None, help, static=True, file=True))


def carried() -> Any:
    """Declares a field of a `Params` class that holds tables, so that they enter compiled code as arguments."""
    return dataclasses.field(metadata={"carried": True})


def _field(declaration: Declaration) -> Any:
    return dataclasses.field(default_factory=lambda: declaration.default, metadata={"declared": declaration})


def declarations(settings: Any) -> dict[str, Declaration]:
    """The settings of a dataclass or of its instance; a field with a plain default counts as traced."""
    if not dataclasses.is_dataclass(settings):
        return {}
    traced = issubclass(settings if isinstance(settings, type) else type(settings), Params)
    return {
        field.name: field.metadata.get("declared") or Declaration(field.default, static=not traced)
        for field in dataclasses.fields(settings)
        if field.init and ("declared" in field.metadata or field.default is not dataclasses.MISSING)
    }


def cast_fields(settings: Any) -> None:
    """Casts and checks every declared field of a frozen dataclass, from its `__post_init__`."""
    declared = declarations(settings)
    for field in dataclasses.fields(settings):
        if "declared" in field.metadata or (isinstance(settings, Params) and "carried" not in field.metadata):
            value = getattr(settings, field.name)
            declaration = declared.get(field.name) or Declaration(value)
            object.__setattr__(settings, field.name, declaration.cast(field.name, value))


def require_own_params(params: Any, own: Any) -> None:
    """For parameters that carry tables, which must be those of the environment at hand."""

    def forms(tree: Any) -> list[Any]:
        return [np.shape(leaf) and (leaf.shape, jax.numpy.result_type(leaf)) for leaf in jax.tree.leaves(tree)]

    if type(params) is not type(own) or forms(params) != forms(own):
        raise UsageError("these parameters belong to another environment; start from this one's default_params")


def refuse_unknown(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)


def plain_values(settings: Any) -> dict[str, Any]:
    """The settings that are single values, as Python values that JSON can hold."""
    values = {}
    for name in declarations(settings):
        value = getattr(settings, name)
        if isinstance(value, np.generic | np.ndarray | jax.Array) and value.ndim == 0:
            scalar = np.asarray(value)[()]
            value = float(str(scalar)) if scalar.dtype.kind == "f" else scalar.item()  # 0.1, not 0.10000000149
        if value is None or isinstance(value, bool | int | float | str):
            values[name] = value
    return values


def traced_values(settings: Any) -> dict[str, Any]:
    """Those `plain_values` that can change without a compilation."""
    values = plain_values(settings) if isinstance(settings, Params) else {}
    return {name: value for name, value in values.items() if not declarations(settings)[name].static}


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Params:
    """Base of a frozen pytree of settings. Its values are traced, so changing one compiles nothing.

    Declare the fields with `param`. Values are checked against their limits, unless they are traced.

    ```python
    class MyParams(Params):
        failure_probability: float = param(0.01, "a GPU fails", low=0, high=1)
    ```
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(cls, frozen=True, kw_only=True)
        static = [name for name, declared in declarations(cls).items() if declared.static]
        traced = [field.name for field in dataclasses.fields(cls) if field.name not in static]  # type: ignore[arg-type]

        def flatten(self: Params) -> tuple[list[Any], tuple[Any, ...]]:
            leaves = [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in traced]
            return leaves, tuple(getattr(self, name) for name in static)

        def unflatten(options: tuple[Any, ...], leaves: Iterable[Any]) -> Params:
            self = object.__new__(cls)  # JAX passes placeholders here, which must not be checked
            for name, value in zip([*static, *traced], [*options, *leaves], strict=True):
                object.__setattr__(self, name, value)
            return self

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)

    def __post_init__(self) -> None:
        cast_fields(self)

    def replace(self, **changes: Any) -> Self:
        """A copy with some values changed, each cast to its field's dtype.

        Args:
            **changes: The new values by name. They may be traced, so `jax.vmap` over a parameter works.

        Returns:
            The copy.

        Raises:
            ValueError: A name is unknown, or a value is out of range.
        """
        refuse_unknown("parameter", changes, (field.name for field in dataclasses.fields(self)))  # type: ignore[arg-type]
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


class NoParams(Params):
    """The parameters of an environment that has none."""
