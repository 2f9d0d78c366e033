"""ORTRD from a raw tensor to its clean part and its defects, refined or as the convex optimum."""

from dataclasses import dataclass, replace

import numpy as np

from ..kernels.runtime import Array
from ..kernels.thresholding import LARGE
from ..solvers.driver import Convergence, Options
from ..solvers.ortrd import Solution, solve_ortrd
from ..unfoldings import ring_unfoldings
from ..validation import unobserved_slices
from .defects import Defects, as_scores, on_fibres
from .filters import Filters
from .noise import first_profile, separate
from .offsets import remove_common_offsets
from .refit import FINEST, KnownNoise, Refit
from .sampling import entries_of, robust_deviation, size_quantile
from .settings import Settings
from .slices import Survey, dead_fibres, is_repeated
from .standardise import Standardiser


@dataclass(frozen=True)
class ConvexStage:
    lam: float
    tau: Array
    convergence: Convergence
    low_rank_share: float  # The typical size of T, over that of Y.
    residual_share: float  # The same for Y - T.

    @classmethod
    def of(
        cls, Y: Array, observed: Array | None, lam: float, tau: Array, solution: Solution
    ) -> "ConvexStage":
        data, T = entries_of(Y, observed), entries_of(solution.low_rank, observed)
        size = size_quantile(data, None, 0.9)
        shares = [size_quantile(part, None, 0.9) / size if size else 1.0 for part in (T, data - T)]
        return cls(lam, tau, solution.convergence, *shares)


@dataclass(frozen=True)
class Cleaned:
    """Lists have an entry per mode."""

    convex: ConvexStage
    low_rank: Array
    noise: Array  # Broadcasts to the tensor.
    scores: list[Array]
    fibres: list[Array]
    hot_entries: Array
    bad_slices: list[Array]
    lost_slices: dict[int, Array]  # By mode, the bad slices that are NaN in `low_rank`.


def clean(Y: Array, observed: Array | None, settings: Settings, options: Options) -> Cleaned:
    """Set bad slices and borders aside, clean the rest, and put them back."""
    for mode in range(Y.ndim):
        if Y.ndim > 3 and is_repeated(Y, observed, mode) and (fewer := settings.without(mode)):
            return _clean_once(Y, observed, mode, fewer, options)
    survey = Survey(Y, observed)
    convex, estimate, noise, defects = _clean_good_part(survey, Y, observed, settings, options)
    low_rank, lost = survey.restore(estimate)
    fibres = defects.fibres(settings.false_alarm)
    return Cleaned(
        convex,
        low_rank,
        noise=survey.pad(noise, np.nan) if settings.noise is None else settings.noise,
        scores=[survey.pad(scores, 0, without=k) for k, scores in enumerate(defects.scores)],
        fibres=[survey.pad(marked, False, without=k) for k, marked in enumerate(fibres)],
        hot_entries=survey.pad(defects.entries(settings.false_alarm), False),
        bad_slices=[np.flatnonzero(bad) for bad in survey.bad],
        lost_slices=lost,
    )


def solve_as_given(
    Y: Array, observed: Array | None, settings: Settings, options: Options
) -> tuple[Cleaned, Solution]:
    """The convex optimum, scored by its own residual."""
    noise = settings.noise
    if noise is None and (settings.lam is None or settings.tau is None):
        # The noise shows only once the outliers are out of the way.
        defaults = replace(settings, lam=None, tau=None, phi=None, varrho=None)
        survey = Survey(Y, observed)
        profile = _clean_good_part(survey, Y, observed, defaults, Options(1e-2, 200))[2]
        noise = np.median(profile, keepdims=True)
    typical = 0.0 if noise is None else float(np.median(noise))
    size = size_quantile(Y, observed, 0.9)
    lam, tau = settings.penalties(Y, observed, typical or FINEST * size or 1.0)
    solution = solve_ortrd(Y, observed, settings.problem(lam, tau), options)
    convex = ConvexStage.of(Y, observed, lam, tau, solution)

    residual = np.subtract(Y, solution.low_rank, order="C")
    if observed is not None:
        residual *= observed
    if noise is not None and typical:
        residual /= noise / typical
    # The optimum's own error, from its bias and its tolerance, is no defect.
    spread = max(robust_deviation(residual, observed), typical, 0.1 * options.tol * size)
    residual /= spread or 1.0
    defects = Defects(as_scores(residual), observed, settings.modes)

    blank = [unobserved_slices(observed, k) for k in range(Y.ndim)]
    for mode, indices in enumerate(blank):
        np.moveaxis(solution.low_rank, mode, 0)[indices] = np.nan
    cleaned = Cleaned(
        convex,
        solution.low_rank,
        noise=np.array(spread) if noise is None else noise,
        scores=defects.scores,
        fibres=defects.fibres(settings.false_alarm),
        hot_entries=defects.entries(settings.false_alarm),
        bad_slices=blank,
        lost_slices={mode: indices for mode, indices in enumerate(blank) if indices.size},
    )
    return cleaned, solution


def _clean_once(
    Y: Array, observed: Array | None, mode: int, settings: Settings, options: Options
) -> Cleaned:
    """Clean the one slice that a mode repeats. In copies, its noise would pass for signal."""
    seen = None if observed is None else observed.take(0, mode)
    one = clean(Y.take(0, mode), seen, settings, options)

    def repeated(tensor: Array, axis: int = mode) -> Array:
        return np.expand_dims(tensor, axis).repeat(Y.shape[mode], axis)

    def by_mode(maps: list[Array]) -> list[Array]:
        others = [repeated(each, mode - (k < mode)) for k, each in enumerate(maps)]
        return [*others[:mode], np.zeros(one.low_rank.shape, maps[0].dtype), *others[mode:]]

    return Cleaned(
        replace(one.convex, tau=np.insert(one.convex.tau, mode, one.convex.tau.max())),
        repeated(one.low_rank),
        noise=np.expand_dims(one.noise, mode),
        scores=by_mode(one.scores),
        fibres=by_mode(one.fibres),
        hot_entries=repeated(one.hot_entries),
        bad_slices=[*one.bad_slices[:mode], np.empty(0, int), *one.bad_slices[mode:]],
        lost_slices={k + (k >= mode): indices for k, indices in one.lost_slices.items()},
    )


def _clean_good_part(
    survey: Survey, Y: Array, observed: Array | None, settings: Settings, options: Options
) -> tuple[ConvexStage, Array, Array, Defects]:
    """Standardise, let the convex model tame gross outliers and fill gaps, then refit."""
    Y, observed = survey.crop(Y), survey.crop_mask(observed)
    dead = dead_fibres(Y, observed, settings.modes)
    if dead:
        alive = ~on_fibres(dead, Y.shape)
        observed = alive if observed is None else alive & observed
    bounded = bool(settings.phi or settings.varrho)  # Bounds hold for the data as it was given.
    standardiser = Standardiser(Y, observed, centre=not bounded)
    even = np.ones([1] * Y.ndim)
    data = standardiser.apply(even, float)
    if not bounded:
        remove_common_offsets(data, observed)
    if settings.noise is None:
        profile, known = first_profile(data, observed), None
    else:
        level, profile, uneven = separate(survey.crop(settings.noise))
        known = KnownNoise(level / standardiser.unit, uneven)
    if not bounded:
        data /= profile
        # One absurd value would otherwise be the whole objective. The refit sees the true values.
        limit = 30 * size_quantile(data, observed, 0.99) or np.inf
        np.clip(data, -limit, limit, out=data)

    # Outliers and gaps raise this first guess at the noise, which makes the solve cautious.
    noise = (known and known.level) or max(Filters(Y.shape).noise_level(data), 100 * FINEST)
    data = data.astype(np.float32 if noise > 1e-3 and options.tol >= 1e-5 else float, copy=False)
    convex, doubt = _tame(data, observed, noise, standardiser.unit, settings, options)
    if bounded:
        data /= profile
    remove_common_offsets(data)  # Those that gross outliers or uneven units hid the first time.

    refit = Refit(standardiser, observed, data, profile, settings.modes, known)
    del data
    estimate, defects = refit.run(doubt)
    defects.condemn(dead)
    low_rank = standardiser.undo(estimate, refit.profile)
    if settings.phi:
        np.clip(low_rank, -settings.phi, settings.phi, out=low_rank)
    return convex, low_rank, refit.noise * standardiser.unit * refit.profile, defects


def _tame(
    data: Array,
    observed: Array | None,
    noise: float,
    unit: float,
    settings: Settings,
    options: Options,
) -> tuple[ConvexStage, float]:
    """Take the convex outliers out of `data` and fill its gaps, in place.

    Also returns a level of noise that covers what this leaves wrong.
    """
    lam, tau = settings.penalties(data, observed, noise * unit)
    if settings.lam is None and max(ring_unfoldings(data.shape)).width >= LARGE:
        lam *= 1.7  # Above the noise, so that T's rank is low enough for subspace iteration.
    solution = solve_ortrd(data, observed, settings.problem(lam, tau, unit), options)
    convex = ConvexStage.of(data, observed, lam, tau, solution)
    data -= solution.sparse
    if observed is not None:
        np.copyto(data, solution.low_rank, where=~observed)
    # What the solve leaves of an outlier in T grows with the outlier.
    grossest = max(float(np.linalg.norm(solution.sparse, axis=k).max()) for k in settings.modes)
    return convex, max(noise / 3, min(0.2 * grossest / Filters(data.shape).least_edge, 0.05))
