"""Runs a patch once a module has been imported, without importing it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable

from . import native

Patch = Callable[[ModuleType], None]

_waiting: dict[str, list[Patch]] = {}


def apply(patches: Mapping[str, Patch]) -> None:
    """Runs each patch on the module of that name, now or when it is imported."""
    for name, patch in patches.items():
        _waiting.setdefault(name, []).append(patch)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    _patch_loaded()


def replace(owner: Any, name: str, function: Callable[..., Any]) -> None:
    """The replacement takes the original's name, by which pickle finds it in another process."""
    setattr(owner, name, functools.wraps(getattr(owner, name))(function))


def _patch_loaded(just_loaded: str = "") -> None:
    for name in list(_waiting):
        module = sys.modules.get(name)
        # A module whose own import started CUDA is still incomplete, and waits for a later import.
        loading = getattr(getattr(module, "__spec__", None), "_initializing", False)
        if module is None or (loading and name != just_loaded):
            continue
        for patch in _waiting.pop(name, []):
            try:
                patch(module)
            except Exception as error:
                native.note_unknown_version(name, error)


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _patch_loaded(self._spec.name)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        _patch_loaded()
        if name not in _waiting:
            return None
        for finder in sys.meta_path[sys.meta_path.index(_Finder) + 1 :]:
            if not hasattr(finder, "find_spec"):
                continue  # The import system allows finders of the old protocol.
            spec: Any = finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = spec.loader and _Loader(spec)
                return spec  # type: ignore[no-any-return]
        return None
