"""Checkpoints: a pytree's arrays by name in one NumPy archive, with a format number and no pickle."""

import contextlib
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import atomic, require_format
from jaxcluster.core.trees import is_key, named_arrays, named_leaves

T = TypeVar("T")

FORMAT = 1


def save(path: Path, tree: Any) -> None:
    arrays: dict[str, Any] = named_arrays(tree)
    with atomic(path, "wb") as file:
        np.savez(file, format=np.int32(FORMAT), **arrays)


def read(path: Path) -> dict[str, np.ndarray]:
    """Every array in a checkpoint. The archive's checksums catch damage anywhere in them."""
    try:
        with open(path, "rb") as file, zipfile.ZipFile(file) as members:
            if members.testzip() is not None:
                raise ValueError("a checksum does not match")
            arrays = {name.removesuffix(".npy"): _array(members, name) for name in members.namelist()}
        found = arrays.pop("format").item()
    except FileNotFoundError as error:
        raise UsageError(f"there is no checkpoint at {path}") from error
    except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"the checkpoint {path} is damaged ({error})") from error
    require_format(found, FORMAT, path)
    return arrays


def _array(members: zipfile.ZipFile, name: str) -> np.ndarray:
    with members.open(name) as member:
        return np.lib.format.read_array(member, allow_pickle=False)


def under(arrays: Mapping[str, np.ndarray], field: str) -> dict[str, np.ndarray]:
    """The arrays within one field of the saved tree."""
    return {name.removeprefix(f"{field}."): array for name, array in arrays.items() if name.startswith(f"{field}.")}


def _completed(arrays: Mapping[str, Any], like: Any) -> dict[str, Any]:
    """A state that has gained fields since it was stored works them out from its others, in `_newer_fields`."""
    found = dict(arrays)
    for path, node in jax.tree_util.tree_leaves_with_path(like, lambda node: hasattr(node, "_newer_fields")):
        if hasattr(node, "_newer_fields"):
            field = jax.tree_util.keystr(path, simple=True, separator=".")
            with contextlib.suppress(LookupError, ValueError):  # `restore` names what does not fit
                newer = node._newer_fields(under(arrays, field))
                found = {f"{field}.{name}": array for name, array in newer.items()} | found
    return found


def restore(arrays: Mapping[str, Any], like: T, what: str) -> T:
    """`arrays` in the structure of `like`, whose names, shapes and dtypes they must have."""
    arrays, leaves = _completed(arrays, like), named_leaves(like)
    wanted = {
        name: jax.eval_shape(jax.random.key_data, leaf) if is_key(leaf) else leaf for name, leaf in leaves.items()
    }
    for name in sorted(wanted.keys() | arrays.keys()):
        found, needed = (
            f"{side[name].dtype}{list(side[name].shape)}" if name in side else "nothing" for side in (arrays, wanted)
        )
        if found != needed:
            raise UsageError(f"{what}: {name} holds {found} where {needed} is needed")
    restored = [jax.random.wrap_key_data(arrays[name]) if is_key(leaves[name]) else arrays[name] for name in leaves]
    return jax.tree.unflatten(jax.tree.structure(like), restored)
