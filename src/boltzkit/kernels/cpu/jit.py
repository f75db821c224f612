"""How CPU kernels are compiled and cached."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.runtime import rtsys

_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))).digest()

_COMPILING = event.TimingListener()
event.register("numba:compiler_lock", _COMPILING)


def working_time() -> float:
    """A clock that stops while kernels compile, so that a time limit buys the same on the first run as on any other."""
    return time.perf_counter() - (_COMPILING.duration if _COMPILING.done else 0.0)


class _FolderCache(FunctionCache):
    """Numba's cache watches one file; kernels inline helpers from this whole folder."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _SOURCES

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that compiled code needs; Numba's own method imports the whole compiler first
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs a recompile, not the job
            super().save_overload(signature, compiled)


def _cached(compiler: Any, function: Callable[..., Any]) -> Any:
    with suppress(RuntimeError):  # Numba found no writable folder
        compiler._cache = _FolderCache(function)
    return compiler


def inline(function: Callable[..., Any]) -> Any:
    """A helper for kernels. It cannot be called from Python, so it may take and return SIMD vectors."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(function, error_model="numpy", **options)


def kernel(function: Callable[..., Any]) -> Any:
    """A serial function for Python to call, compiled on first use. It releases the GIL."""
    return _cached(numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True), function)


def compile_callback(function: Callable[..., Any], n_arguments: int) -> Any:
    """A C function of 64-bit integers that returns nothing, for native code to call by its ``address``."""
    signature = ((numba.int64,) * n_arguments, numba.void)
    callback = _cached(CFunc(function, signature, locals={}, options={"error_model": "numpy"}), function)
    callback.compile()
    return callback
