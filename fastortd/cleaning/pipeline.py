"""ORTRD from a raw tensor to its clean part and its defects, refined or as the convex optimum."""

from dataclasses import dataclass

import numpy as np

from ..kernels.runtime import Array
from ..kernels.thresholding import LARGE
from ..selection import ring_penalties
from ..solvers.driver import Convergence, Options
from ..solvers.ortrd import Problem, Solution, solve_ortrd
from ..unfoldings import ring_unfoldings
from .defects import Defects, as_scores
from .filters import Filters
from .noise import first_profile, separate
from .offsets import remove_common_offsets
from .refit import FINEST, KnownNoise, Refit
from .sampling import entries_of, robust_deviation
from .standardise import Standardiser


@dataclass(frozen=True)
class Settings:
    """The model as the user gave it, in the input's units. None asks for the default."""

    lam: float | None
    tau: Array | None
    alpha: Array
    modes: list[int]
    noise: Array | None  # Has as many axes as the tensor.
    phi: float | None
    varrho: float | None

    def penalties(
        self, shape: tuple[int, ...], observed: Array | None, noise: float
    ) -> tuple[float, Array]:
        lam, tau = ring_penalties(
            shape, self.alpha, 1.0 if observed is None else float(observed.mean())
        )
        return self.lam or lam * noise, tau * noise if self.tau is None else self.tau

    def problem(self, lam: float, tau: Array, unit: float = 1.0) -> Problem:
        phi, varrho = (bound and bound / unit for bound in (self.phi, self.varrho))
        return Problem(
            lam / unit, self.alpha, {k: float(tau[k] / unit) for k in self.modes}, phi, varrho
        )


@dataclass(frozen=True)
class Cleaned:
    low_rank: Array
    noise: Array  # Broadcasts to the tensor.
    defects: Defects
    lam: float
    tau: Array
    convergence: Convergence
    convex_shares: tuple[float, float]  # The sizes of the convex T and of Y - T, over Y's.


def refine(Y: Array, observed: Array | None, settings: Settings, options: Options) -> Cleaned:
    """Standardise, let the convex model tame gross outliers and fill gaps, then refit."""
    as_given = bool(settings.phi or settings.varrho)  # Bounds hold in the input's own terms.
    standardiser = Standardiser(Y, observed, centre=not as_given)
    unit, even = standardiser.unit, np.ones([1] * Y.ndim)
    data, known = standardiser.apply(even, float), None
    if not as_given:
        remove_common_offsets(data, observed)
    if settings.noise is None:
        profile = first_profile(data, observed)
    else:
        level, profile, uneven = (
            separate(settings.noise) if settings.noise.any() else (0.0, even, even)
        )
        known = KnownNoise(level / unit, uneven)
    if not as_given:
        data /= profile
        # One absurd value would otherwise be the whole objective. The refit sees the true values.
        limit = 30 * float(np.quantile(np.abs(entries_of(data, observed)), 0.99)) or np.inf
        np.clip(data, -limit, limit, out=data)

    # Outliers and gaps raise this first guess at the noise, which makes the solve cautious.
    noise = (
        known.level
        if known and known.level
        else max(Filters(Y.shape).noise_level(data.reshape(-1)), 100 * FINEST)
    )
    data = data.astype(np.float32 if noise > 1e-3 and options.tol >= 1e-5 else float, copy=False)
    lam, tau = settings.penalties(Y.shape, observed, noise * unit)
    if settings.lam is None and max(ring_unfoldings(Y.shape)).width >= LARGE:
        lam *= 1.7  # Above the noise, so that T's rank is low enough for subspace iteration.
    solution = solve_ortrd(data, observed, settings.problem(lam, tau, unit), options)
    convergence, shares = solution.convergence, _shares(data, observed, solution)
    # What the solve leaves of an outlier in T grows with the outlier.
    grossest = max(float(np.linalg.norm(solution.sparse, axis=k).max()) for k in settings.modes)
    doubt = max(noise / 3, min(0.2 * grossest / Filters(Y.shape).least_edge, 0.05))
    data -= solution.sparse
    if observed is not None:
        np.copyto(data, solution.low_rank, where=~observed)
    del solution
    if as_given:
        data /= profile

    remove_common_offsets(data)  # Those that gross outliers or uneven units hid the first time.
    refit = Refit(standardiser, observed, data, profile, settings.modes, known)
    del data
    estimate, defects = refit.run(doubt)
    low_rank = standardiser.undo(estimate, refit.profile)
    if settings.phi:
        np.clip(low_rank, -settings.phi, settings.phi, out=low_rank)
    found = refit.noise * unit * refit.profile if settings.noise is None else settings.noise
    return Cleaned(low_rank, found, defects, lam, tau, convergence, shares)


def solve_as_given(
    Y: Array, observed: Array | None, settings: Settings, options: Options
) -> tuple[Cleaned, Solution]:
    """The convex optimum, scored by its own residual. Default penalties need `settings.noise`."""
    noise = settings.noise
    typical = 0.0 if noise is None else float(np.median(noise))
    lam, tau = settings.penalties(
        Y.shape, observed, typical or FINEST * float(np.abs(entries_of(Y, observed)).max()) or 1.0
    )
    solution = solve_ortrd(Y, observed, settings.problem(lam, tau), options)
    residual = np.subtract(Y, solution.low_rank, order="C")
    if observed is not None:
        residual *= observed
    if noise is not None and noise.all():
        residual /= noise / typical
    # The optimum's own error, from its bias and its tolerance, is no defect.
    spread = max(
        robust_deviation(residual, observed),
        typical,
        0.1 * options.tol * robust_deviation(Y, observed),
    )
    residual /= spread or 1.0
    defects = Defects(as_scores(residual), observed, settings.modes)
    noise = np.full([1] * Y.ndim, spread) if noise is None else noise
    return Cleaned(
        solution.low_rank,
        noise,
        defects,
        lam,
        tau,
        solution.convergence,
        _shares(Y, observed, solution),
    ), solution


def _shares(Y: Array, observed: Array | None, solution: Solution) -> tuple[float, float]:
    data, low_rank = (entries_of(tensor, observed) for tensor in (Y, solution.low_rank))
    size = np.quantile(np.abs(data), 0.9)
    if not size:
        return 1.0, 1.0
    return float(np.quantile(np.abs(low_rank), 0.9) / size), float(
        np.quantile(np.abs(data - low_rank), 0.9) / size
    )
