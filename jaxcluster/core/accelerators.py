"""Which accelerators JAX could use here, and keeping a process off them."""

import importlib.metadata
import importlib.util
import os
import pkgutil

import jax

_NEEDS = {
    "cuda13": "CUDA 13 needs NVIDIA's driver 580 and compute capability 7.5, or later; else install the extra cuda12",
    "cuda12": "CUDA 12 needs NVIDIA's driver 525 or later",
}


def stay_on_the_cpu() -> None:
    """For a process that an accelerator would not speed up, before it starts a backend. It then holds none."""
    jax.config.update("jax_platforms", "cpu")


def plugins() -> list[str]:
    """The names of JAX's installed plugins, such as "xla_cuda13" and "libtpu". None is loaded."""
    names = {entry.name for entry in importlib.metadata.entry_points(group="jax_plugins")}
    if package := importlib.util.find_spec("jax_plugins"):
        names |= {module.name for module in pkgutil.iter_modules(package.submodule_search_locations or [])}
    return sorted(names | ({"libtpu"} if importlib.util.find_spec("libtpu") else set()))


def _cpu_was_chosen() -> bool:
    """Given a list of platforms, JAX raises an error where it would otherwise fall back."""
    listed = jax.config.jax_platforms or os.environ.get("JAX_PLATFORM_NAME")  # type: ignore[attr-defined]
    return bool(listed) or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def fallback_warning() -> str | None:
    """What to tell a user who installed a plugin and got the CPU. It may start the backend."""
    if _cpu_was_chosen() or not (found := plugins()) or jax.default_backend() != "cpu":
        return None
    needs = "".join(f"{text}. " for kind, text in _NEEDS.items() if any(kind in name for name in found))
    return (
        f"warning: running on the CPU: JAX has the plugin {', '.join(found)}, but found no accelerator that it can "
        f"use. {needs}Set JAX_PLATFORMS=cpu if you mean to use the CPU"
    )
