"""What every estimator shares: the solver's options, its report and its warnings."""

import inspect
import warnings
from pathlib import Path

from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from ..solvers.driver import Convergence, Options
from ..validation import check_count, check_jobs, check_number


class DegenerateFitWarning(UserWarning):
    """The fit ran, but its result says little about the data."""


class Decomposition(BaseEstimator):
    tol: float
    max_iter: int
    n_jobs: int | None
    verbose: bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _solver_options(self) -> Options:
        check_number("tol", self.tol, below=1)
        check_count("max_iter", self.max_iter)
        check_jobs(self.n_jobs)
        return Options(float(self.tol), int(self.max_iter), bool(self.verbose))

    def _report(self, result: Convergence) -> None:
        self.converged_, self.gap_ = result.converged, result.gap
        self.history_, self.n_iter_ = result.history, len(result.history)
        if not result.converged:
            warn(
                f"{type(self).__name__} stopped after {self.n_iter_} iterations at a duality "
                f"gap of {self.gap_:.2e}, above tol={self.tol:g}. Raise max_iter or tol.",
                ConvergenceWarning,
            )


def warn(message: str, category: type[Warning] = DegenerateFitWarning) -> None:
    """Warn at the line that called into this package."""
    package, level, frame = str(Path(__file__).parents[1]), 1, inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
