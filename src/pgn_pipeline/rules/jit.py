"""The decorators behind all compiled code."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from pgn_pipeline.errors import FolderError
from pgn_pipeline.folders import cache_folder

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Bytes = NDArray[np.uint8]

# numba notices a change to a kernel's own file only. Kernels call into their own file and these
# folders, so a cache named after the folders' source is never stale.
_SHARED_SOURCE = b"".join(
    path.read_bytes()
    for folder in ("rules", "scanner")
    for path in sorted((Path(__file__).parents[1] / folder).glob("*.py"))
)
_CACHE = Path(
    numba.config.CACHE_DIR or cache_folder(),
    "kernels-" + hashlib.sha256(_SHARED_SOURCE).hexdigest()[:12],
)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk, frees the GIL and may not allocate."""
    return _cached(function)


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` that may add floats in any order, without which a sum cannot be vectorised."""
    return _cached(function, fastmath={"reassoc", "contract"})


def _cached[Function: Callable[..., Any]](function: Function, **options: object) -> Function:
    users_cache, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_CACHE)
    try:
        compiler = numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False, **options)
        return cast(Function, compiler(function))
    except RuntimeError as error:  # all that numba does before the first call is look for a folder
        raise FolderError(
            f"Compiled kernels cannot be kept in {_CACHE.parent}. Name a writable folder in NUMBA_CACHE_DIR."
        ) from error
    finally:
        numba.config.CACHE_DIR = users_cache


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call. Without reference counts, passing an array is free."""
    return cast(Function, register_jitable(_nrt=False, no_cfunc_wrapper=True)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """An `inner` function on a hot path, where passing arrays and positions would cost more than its work."""
    return cast(Function, register_jitable(_nrt=False, no_cfunc_wrapper=True, forceinline=True)(function))
