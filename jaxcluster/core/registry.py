"""Versioned environment ids."""

import importlib
import inspect
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jaxcluster.core import catalogue, files
from jaxcluster.core.environment import Environment, Origin
from jaxcluster.core.errors import UsageError, look_up
from jaxcluster.core.settings import declarations, plain_values, refuse_unknown

Factory = Callable[..., Environment]

DEFAULT_ID = "Trust-v0"

_entry_points: dict[str, str | Factory] = dict(catalogue.BUILT_IN)


def register(id: str, entry_point: str | Factory) -> None:
    """Adds an id for `make`. `entry_point` builds the environment, or is the "module:object" that does."""
    if not re.fullmatch(r"[A-Za-z][\w.-]*-v\d+", id):
        raise UsageError(f"an environment id is a name and a version, such as 'MyCluster-v0', not {id!r}")
    if id in _entry_points:
        raise UsageError(f"{id!r} is already registered; changed dynamics need a new version")
    _entry_points[id] = entry_point
    catalogue.offer_to_gymnasium(id)


def env_ids() -> list[str]:
    return list(_entry_points)


def make(id: str = DEFAULT_ID, **options: Any) -> Environment:
    """Builds the environment with this id, or from a "module:object". `options` are static: sizes and modes."""
    build, defaults = _factory(id), option_defaults(id)
    signature = inspect.signature(build)
    if not any(entry.kind is entry.VAR_KEYWORD for entry in signature.parameters.values()):
        refuse_unknown(f"option of {id}", options, defaults)
    require_arguments(id, build, **options)
    env = build(**options)
    if not isinstance(env, Environment):
        raise UsageError(f"{id} gave a {type(env).__name__}, not a jaxcluster.Environment")
    plain = {name: value for name, value in defaults.items() if isinstance(value, bool | int | float | str | None)}
    paths = _paths(env, options)
    return env._named(id, Origin(plain | options | paths, _digests(paths)))


def option_defaults(id: str) -> dict[str, Any]:
    """The options that `make` accepts for an id, with their defaults."""
    build = _factory(id)
    accepted = inspect.signature(build).parameters
    plain = {name: entry.default for name, entry in accepted.items() if entry.kind is not entry.VAR_KEYWORD}
    return plain | {name: declared.default for name, declared in declarations(build).items()}


def options_of(env: Environment) -> dict[str, Any]:
    """What `make` would need to build `env` again; for one built by hand, its fields."""
    if env._made_from is not None:
        return dict(env._made_from.options)
    data = {name: getattr(env, name) for name, declared in declarations(env).items() if declared.file}
    return plain_values(env) | data | _paths(env, data)


def digests_of(env: Environment) -> dict[str, str]:
    """The SHA-256 of what each file option names: when `make` read it, or now if `env` was built by hand."""
    return _digests(_paths(env, options_of(env))) if env._made_from is None else dict(env._made_from.digests)


def _paths(env: Environment, options: Mapping[str, Any]) -> dict[str, str]:
    """The options that name a file or a folder, made absolute. Text counts only in a `file_option`."""
    marked = {name for one in (env, env.unwrapped) for name, declared in declarations(one).items() if declared.file}
    return {
        name: os.path.abspath(value)
        for name, value in options.items()
        if isinstance(value, os.PathLike) or (name in marked and isinstance(value, str))
        if os.path.isfile(value) or os.path.isdir(value)  # a pipe cannot be read again
    }


def _digests(paths: Mapping[str, str]) -> dict[str, str]:
    return {name: files.sha256(Path(path)) for name, path in paths.items()}


def _factory(id: str) -> Factory:
    entry = id if ":" in id else look_up("environment", id, _entry_points)
    build = import_object(entry) if isinstance(entry, str) else entry
    return build if callable(build) else lambda: build


def require_arguments(name: str, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> None:
    try:
        inspect.signature(function).bind(*arguments, **named)
    except TypeError as error:
        raise UsageError(f"cannot call {name} with {len(arguments) + len(named)} argument(s): {error}") from error


def import_object(name: str) -> Any:
    """The object that "module:object" names. It runs the module, so pass only what the user asked for."""
    module_name, _, attribute = name.partition(":")
    if not all(part.isidentifier() for part in [*module_name.split("."), attribute]):
        raise UsageError(f"expected module:object, not {name!r}")
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise UsageError(f"cannot import {name!r}: {error}") from error
    public = {key: value for key, value in vars(module).items() if not key.startswith("__")}
    return look_up(f"object in {module_name}", attribute, public)


def import_function(name: str) -> Callable[..., Any]:
    found = import_object(name)
    if not callable(found):
        raise UsageError(f"{name} is not a function")
    return found


def import_instance(name: str, kind: type, env: Environment) -> Any:
    """What "module:object" gives: an instance of `kind`, a subclass to construct, or a function of the environment."""
    found = import_object(name)
    if inspect.isroutine(found) or (isinstance(found, type) and issubclass(found, kind)):
        arguments = () if isinstance(found, type) else (env,)
        require_arguments(name, found, *arguments)
        found = found(*arguments)
    if not isinstance(found, kind):
        raise UsageError(f"{name} gave a {type(found).__name__}, not a {kind.__name__}")
    return found
