"""Tells the user's code from library code, by file: `jax.grad(f)` carries the user's `__module__`."""

from __future__ import annotations

import functools
import os
import sysconfig
from pathlib import Path
from types import CodeType

JAX_PACKAGES = frozenset(
    {
        "blackjax",
        "chex",
        "diffrax",
        "distrax",
        "equinox",
        "flax",
        "haiku",
        "jax",
        "jax_plugins",
        "jaxlib",
        "jaxopt",
        "jaxtyping",
        "lineax",
        "numpyro",
        "optax",
        "optimistix",
        "orbax",
    }
)
_LIBRARIES = JAX_PACKAGES | {"autoloop", "ml_dtypes", "numba", "numpy", "opt_einsum", "pandas", "scipy", "tqdm"}
_STANDARD_LIBRARY = {Path(os.path.realpath(sysconfig.get_path(name))) for name in ("stdlib", "platstdlib")}


def is_user_code(code: CodeType | str) -> bool:
    """False for the standard library, autoloop, and the numerical libraries that it knows."""
    return package_of(code) is None


def package_of(code: CodeType | str) -> str | None:
    """The top-level package of library code; None for the user's."""
    return _library_of(code if isinstance(code, str) else code.co_filename)


@functools.lru_cache(maxsize=8192)
def _library_of(filename: str) -> str | None:
    if filename.startswith("<frozen "):
        return filename.removeprefix("<frozen ").rstrip(">").partition(".")[0]
    if filename.startswith("<"):
        return None
    path = Path(os.path.abspath(filename))
    package = _installed_package(path)
    if package is None:
        real = Path(os.path.realpath(path))
        for root in _STANDARD_LIBRARY:
            if root in real.parents:
                return real.relative_to(root).parts[0].removesuffix(".py")
        package = _checked_out_package(path)
    return package if package in _LIBRARIES else None


def _installed_package(path: Path) -> str | None:
    for folder, child in zip(path.parents, [path, *path.parents]):
        if folder.name in ("site-packages", "dist-packages"):
            return child.name.removesuffix(".py")
    return None


def _checked_out_package(path: Path) -> str | None:
    package = None
    for folder in path.parents:
        if not os.path.exists(folder / "__init__.py"):
            break
        package = folder.name
    return package
