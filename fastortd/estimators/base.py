"""What every estimator shares: the solver's options, its report and its warnings."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import prod
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from ..solvers.driver import Convergence, Options
from ..streaming.memory import check_memory
from ..streaming.sources import Source
from ..validation import check_count, check_jobs, check_number

_collected: ContextVar[list[Warning] | None] = ContextVar("collected", default=None)


class DegenerateFitWarning(UserWarning):
    """The fit ran, but its result says little about the data."""


class Decomposition(BaseEstimator):
    tol: float
    max_iter: int
    n_jobs: int | None
    verbose: bool
    _min_order = 2
    _larger_route = "fastortd.Tiled(model) fits it in overlapping tiles, from and to disk."

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _solver_options(self) -> Options:
        check_number("tol", self.tol, below=1)
        check_count("max_iter", self.max_iter)
        check_jobs(self.n_jobs)
        return Options(float(self.tol), int(self.max_iter), bool(self.verbose))

    def _whole(self, X: Any, mask: Any) -> Source:
        """The input, unless there is too little memory to fit all of it at once."""
        source = Source(X, mask, self._min_order)
        what = f"{type(self).__name__} on {source.shape}"
        check_memory(self._memory_for(source), what, self._larger_route)
        return source

    def _memory_for(self, source: Source) -> float:
        itemsize = source.dtype.itemsize
        to_load = not source.is_loaded or source.X.dtype != source.dtype
        return self._memory(source.shape, itemsize) + to_load * prod(source.shape) * itemsize

    def _memory(self, shape: tuple[int, ...], itemsize: int) -> float:
        """About how many bytes a fit takes beside its input."""
        raise NotImplementedError

    def _report(self, result: Convergence) -> None:
        self.converged_, self.gap_ = result.converged, result.gap
        self.history_, self.n_iter_ = result.history, len(result.history)
        self.gap_guesses_ = result.guesses
        if not result.converged:
            warn(
                f"{type(self).__name__} stopped after {self.n_iter_} iterations at a duality "
                f"gap of {self.gap_:.2e}, above tol={self.tol:g}. Raise max_iter or tol.",
                ConvergenceWarning,
            )


@contextmanager
def collected_warnings() -> Iterator[list[Warning]]:
    """Hold back this thread's warnings. The standard library's way is not safe under threads."""
    collected: list[Warning] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def warn(message: str, category: type[Warning] = DegenerateFitWarning) -> None:
    """Warn at the line that called into this package."""
    if (collected := _collected.get()) is not None:
        collected.append(category(message))
        return
    package, level, frame = str(Path(__file__).parents[1]), 1, inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
