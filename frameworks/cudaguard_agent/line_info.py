"""Has each framework compile its kernels with line information.

A cubin built that way carries its PTX, from which the core adds the checks when it is loaded. The
change is part of each framework's cache key, so a warm cache does not hide a kernel from us, and a
run without us never gets what was compiled for us. Triton always adds lines.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

from . import native
from .import_watch import Patch, replace

_HAVE_LINES = {"-lineinfo", "--generate-line-info", "-G", "--device-debug"}


def _missing_option(options: Sequence[str]) -> list[str]:
    return ["-lineinfo"] if _HAVE_LINES.isdisjoint(options) else []


def _named(source: str, framework: str) -> str:
    """The framework deletes the file that it compiles, so the core keeps the text for reports."""
    text = source.encode(errors="replace")
    name = f"{framework}-source-{hashlib.sha256(text).hexdigest()[:8]}.cu"
    native.keep_kernel_source(name, text)
    return f'#line 1 "{name}"\n{source}'


def _patch_pycuda(compiler: Any) -> None:
    compile_plain = compiler.compile_plain

    def with_lines(source: str, options: Sequence[str], *args: Any, **keywords: Any) -> Any:
        # Lines count from the start of the user's text, not from what PyCUDA put around it.
        source, opening = str(source), 'extern "C" {\n'
        start = len(opening) if source.startswith(opening) else 0
        source = source[:start] + _named(source[start:], "pycuda")
        return compile_plain(source, [*options, *_missing_option(options)], *args, **keywords)

    replace(compiler, "compile_plain", with_lines)


def _patch_cupy(compiler: Any) -> None:
    compile_cached = compiler._compile_with_cache_cuda

    def with_lines(source: str, options: Sequence[str], *args: Any, **keywords: Any) -> Any:
        options = (*options, *_missing_option(options))
        return compile_cached(_named(source, "cupy"), options, *args, **keywords)

    replace(compiler, "_compile_with_cache_cuda", with_lines)


def _patch_numba(dispatcher: Any) -> None:
    compile_cuda = dispatcher.compile_cuda

    def with_lines(*args: Any, **keywords: Any) -> Any:
        return compile_cuda(*args, **{**keywords, "lineinfo": not keywords.get("debug")})

    replace(dispatcher, "compile_cuda", with_lines)


def _patch_numba_cache(caching: Any) -> None:
    """Numba leaves compiler options out of its keys."""
    index = caching.IndexDataCacheFile
    load, save = index.load, index.save
    replace(index, "load", lambda self, key: load(self, (*key, "cudaguard")))
    replace(index, "save", lambda self, key, data: save(self, (*key, "cudaguard"), data))


def _patch_inductor(autotune_cache: Any) -> None:
    """A configuration that is fastest with checks may not be without them."""
    replace(autotune_cache.AutotuneCache, "save", lambda *_, **__: None)


def _patch_triton_cache(cache: Any) -> None:
    """The same goes for what Triton's own autotuner keeps."""
    put = cache.FileCacheManager.put

    def unless_timings(self: Any, data: Any, filename: str, *args: Any, **keywords: Any) -> Any:
        is_timings = filename.endswith(".autotune.json")
        return None if is_timings else put(self, data, filename, *args, **keywords)

    replace(cache.FileCacheManager, "put", unless_timings)


def _patch_triton_keys(jit: Any) -> None:
    """Equal kernels in two files would share one binary, which names the file of the first."""
    owner = next(base for base in jit.JITFunction.__mro__ if "cache_key" in vars(base))
    key = owner.cache_key.fget
    owner.cache_key = property(lambda self: key(self) + self.fn.__code__.co_filename)


PATCHES: dict[str, Patch] = {
    "pycuda.compiler": _patch_pycuda,
    "cupy.cuda.compiler": _patch_cupy,
    "numba.cuda.dispatcher": _patch_numba,
    "numba.cuda.core.caching": _patch_numba_cache,
    "torch._inductor.runtime.autotune_cache": _patch_inductor,
    "triton.runtime.jit": _patch_triton_keys,
    "triton.runtime.cache": _patch_triton_cache,
}
