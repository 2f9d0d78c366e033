"""How kernels are compiled, and how they are launched safely from any thread or process."""

import gc
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial, wraps
from types import FunctionType
from typing import Any, TypeVar

import numba
import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that kernels call, so that it can be limited)
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from .by_address import address_of, hand_over, run_share

Array = NDArray[Any]
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Sums may be reordered to vectorise, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
_OPTIONS |= {"nogil": True, "no_cfunc_wrapper": True}
_SMALL_WORK = 2**17  # Bytes of arguments below which waking threads costs more than it saves.

_launch_lock, _blas_lock, _home_process = threading.Lock(), threading.Lock(), os.getpid()
_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)


def kernel(function: Callable[..., Any], *, parallel: bool = False) -> Any:
    """Compile a serial kernel on first use, and keep it on disk."""
    try:
        return numba.njit(function, cache=True, parallel=parallel, **_OPTIONS)
    except RuntimeError:  # Numba found no writable folder for its cache.
        return numba.njit(function, parallel=parallel, **_OPTIONS)


def inner(function: Callable[..., Any]) -> Any:
    """A kernel that only other kernels call, which is quicker to compile."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


def pasted(function: Callable[..., Any]) -> Any:
    """Becomes part of its one caller. Each level of calls optimises everything below it again."""
    return numba.njit(function, inline="always", **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of a kernel's inner loop."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


def parallel_kernel(share: Callable[..., None]) -> Callable[..., None]:
    """Run `share(worker, workers, ...)` once per worker, under an `njit(parallel=True)` driver.

    Callers leave the first two arguments out. Numba's workqueue layer aborts when two threads
    launch at once and its OpenMP layer kills forked children, so there one worker does it all.
    """
    serial, drivers = kernel(share), {}

    @wraps(share)
    def launch(*arguments: Any) -> None:
        if not serial.overloads:
            with _collection_paused():
                address_of(serial, 0, 1, *arguments)
        if sum(getattr(argument, "nbytes", 0) for argument in arguments) <= _SMALL_WORK:
            serial(0, 1, *arguments)
            return
        workers = worker_count()
        with _one_blas_thread():
            if workers == 1 or not _launch_lock.acquire(blocking=False):
                serial(0, 1, *arguments)
                return
            try:
                key = tuple(map(_kind, arguments))
                if key not in drivers:
                    drivers[key] = _launcher(serial, arguments)
                finished = np.zeros(workers, bool)
                drivers[key](arguments, finished)
            finally:
                _launch_lock.release()
        if not finished.all():  # Exceptions vanish inside `prange`, and only allocation can raise.
            raise MemoryError(f"a thread ran out of memory in {share.__name__}")

    return launch


@partial(kernel, parallel=True)
def _drive(share: int, payload: int, finished: Array) -> None:
    for worker in numba.prange(len(finished)):
        finished[worker] = run_share(share, worker, len(finished), payload)


def _start(driver: int, serial: int, arguments: tuple[Any, ...], finished: Array) -> None:
    hand_over(driver, serial, arguments, finished)


def _launcher(serial: Any, arguments: tuple[Any, ...]) -> Callable[..., None]:
    start = FunctionType(_start.__code__, globals())
    start.__qualname__ = f"start_{serial.__name__}"  # Names the cache file.
    driver = address_of(_drive, 0, 0, np.zeros(1, bool))
    return partial(kernel(start), driver, address_of(serial, 0, 1, *arguments))


@contextmanager
def _collection_paused() -> Iterator[None]:
    """The compiler makes so many objects that collecting them takes a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _kind(argument: Any) -> Any:
    """What Numba specialises on, found many times faster than by `numba.typeof`."""
    if isinstance(argument, np.ndarray):
        return argument.dtype, argument.ndim, argument.flags.c_contiguous, argument.flags.writeable
    return type(argument)


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Run kernels on `n_jobs` threads: None or -1 is every core, -2 all but one."""
    token = _n_jobs.set(n_jobs)
    try:
        with _one_blas_thread():
            yield
    finally:
        _n_jobs.reset(token)


def worker_count() -> int:
    if _n_jobs.get() == 1 or os.getpid() != _home_process:  # The second is a forked child.
        return 1
    _start_threads()
    available, wanted = numba.get_num_threads(), _n_jobs.get() or -1
    return int(min(wanted, available) if wanted > 0 else max(available + 1 + wanted, 1))


@cache
def _start_threads() -> None:
    """Idle GNU OpenMP threads spin for milliseconds, so two processes on the same cores slow each
    other a hundredfold. The runtime reads this variable once, when Numba loads it."""
    unset = "GOMP_SPINCOUNT" not in os.environ and "OMP_WAIT_POLICY" not in os.environ
    if unset:
        os.environ["GOMP_SPINCOUNT"] = "15000"
    numba.get_num_threads()
    if unset:
        os.environ.pop("GOMP_SPINCOUNT", None)


def thread_map(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """Map a function that releases the GIL over `items`, on the kernels' share of the cores.

    Kernels that it calls then run on one thread each.
    """
    workers = min(worker_count(), len(items)) if len(items) > 1 else 1
    if workers == 1:
        return [function(item) for item in items]
    pending, results = iter(range(len(items))), {}

    def drain() -> None:
        try:
            with threads(1):
                for index in pending:
                    results[index] = function(items[index])
        finally:
            deque(pending, 0)  # After an error, the other threads stop too.

    with _one_blas_thread():
        helpers = [_pool().submit(drain) for _ in range(workers - 1)]
        try:
            drain()
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
    for helper in started:
        helper.result()
    return [results[index] for index in range(len(items))]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "fastortd")


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Threaded BLAS under our own threads is many times slower.

    The limit is global, and sticks unless the thread that set it lifts it. So whoever comes first
    holds it, and nested or concurrent calls leave it alone.
    """
    if not _blas_lock.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _blas_lock.release()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
