"""Versioned environment ids."""

import dataclasses
import functools
import importlib
import inspect
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jaxcluster.core import catalogue, files
from jaxcluster.core.environment import Environment, Origin
from jaxcluster.core.errors import MissingFile, UsageError, look_up
from jaxcluster.core.frozen import copy_with
from jaxcluster.core.settings import declarations, plain_values, refuse_unknown

Factory = Callable[..., Environment]

DEFAULT_ID = "Trust-v0"

_entries: dict[str, catalogue.Entry] = dict(catalogue.BUILT_IN)


def register(
    id: str,
    entry_point: str | Factory,
    *,
    network: Any = None,
    memory: Any = None,
    flat_action: Any = None,
    picture: Any = None,
    pretrained: files.Location | None = None,
) -> None:
    """Adds an id for `make`, with the parts that training, the adapters and `render` are to use for it.

    Every part is optional. All but `pretrained` may be given as "module:object", to be imported at the first use. The
    parts also serve the environment when it is built by hand or named as "module:object", and all but the picture
    serve it inside wrappers that leave its spaces alone.

    Args:
        id: A name and a version, such as "MyCluster-v0".
        entry_point: The class, or a function of the options that builds the environment.
        network: What `train`, `sweep` and `PPO` use unless they are given another: a Flax module, its class, or a
            function that builds one from the environment, or from that and the `TrainConfig`.
        memory: An `agents.Memory`. With the training setting `remember`, the network is called on the pair
            (observation, notes).
        flat_action: A function from the environment to the `wrappers.FlatAction` that the adapters offer.
        picture: A subclass of `viz.Picture`.
        pretrained: The folder of a run, whose agent then goes by the name "pretrained".

    Raises:
        ValueError: The id has no version, or is taken.
    """
    if not re.fullmatch(r"[A-Za-z][\w.-]*-v\d+", id):
        raise UsageError(f"an environment id is a name and a version, such as 'MyCluster-v0', not {id!r}")
    if id in _entries:
        raise UsageError(f"{id!r} is already registered; changed dynamics need a new version")
    weights = None if pretrained is None else os.path.abspath(pretrained)
    _entries[id] = catalogue.Entry(entry_point, catalogue.Family(network, memory, flat_action, picture, weights))
    catalogue.offer_to_gymnasium(id)


def entries() -> Mapping[str, catalogue.Entry]:
    return _entries


def env_ids() -> list[str]:
    """The ids that `make` knows: the built-in ones, and then those that were registered."""
    return list(_entries)


def make(id: str = DEFAULT_ID, **options: Any) -> Environment:
    """Builds an environment.

    Args:
        id: One of `env_ids()`, or the "module:object" of an environment's class or of a function that builds one.
        **options: Its static options, such as sizes, modes and files. Each new value means a new compilation.

    Returns:
        The environment, which remembers `id` and `options` so that a run can record them.

    Raises:
        ValueError: The id or an option is unknown, or a value is out of range.
    """
    build, defaults = _factory(id), option_defaults(id)
    signature = inspect.signature(build)
    if isinstance(build, type) and any(isinstance(value, dataclasses.Field) for value in vars(build).values()):
        raise UsageError(f"{id} declares options, so its class needs @dataclasses.dataclass(frozen=True)")
    if not any(entry.kind is entry.VAR_KEYWORD for entry in signature.parameters.values()):
        refuse_unknown(f"option of {id}", options, defaults)
    require_arguments(id, build, **options)
    try:
        env = build(**options)
    except FileNotFoundError as error:
        raise MissingFile(f"{id} cannot read {error.filename}: {error.strerror}") from error
    if not isinstance(env, Environment):
        raise UsageError(f"{id} gave a {type(env).__name__}, not a jaxcluster.Environment")
    plain = {name: value for name, value in defaults.items() if isinstance(value, bool | int | float | str | None)}
    paths = _paths(env, options)
    return copy_with(env, id=id, _made_from=Origin(build, plain | options | paths, _digests(paths)))  # it may be shared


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
    entry = id if ":" in id else look_up("environment", id, _entries).entry_point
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
    """`instance` of what "module:object" names."""
    return instance(import_object(name), name, kind, env)


def is_function(given: Any) -> bool:
    """As against a class, or an instance that can be called, such as a Flax module."""
    return inspect.isroutine(given) or isinstance(given, functools.partial)


def instance(given: Any, name: str, kind: type, *arguments: Any) -> Any:
    """From an instance of `kind`, a subclass to construct, or a function to call with `arguments`."""
    if is_function(given) or (isinstance(given, type) and issubclass(given, kind)):
        arguments = () if isinstance(given, type) else arguments
        require_arguments(name, given, *arguments)
        given = given(*arguments)
    if not isinstance(given, kind):
        raise UsageError(f"{name} gave a {type(given).__name__}, not a {kind.__name__}")
    return given
