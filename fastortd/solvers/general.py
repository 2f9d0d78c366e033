"""Any low-rank norm with any kinds of outlier, with or without dense noise."""

from dataclasses import dataclass, replace

import numpy as np

from ..kernels.runtime import Array
from .consensus import ConsensusStep, ThresholdedStep
from .driver import Convergence, Options, solve
from .misfit import EntryMisfit, Groups, Misfit
from .norms import LowRankNorm
from .penalty import Penalty
from .scaling import unit_scale

# With noise, and per copy of T: the first penalty is large, so that gross outliers leave T within a
# few steps. Far below the data term's own curvature, the copies agree too slowly.
_FIRST_PENALTY, _LEAST_PENALTY = 14.0, 0.2


@dataclass(frozen=True)
class Split:
    convergence: Convergence
    low_rank: Array
    sparse: Array
    multipliers: list[Array]  # For each kind of group, its share in `sparse`.


def solve_general(
    Y: Array,
    observed: Array | None,
    norm: LowRankNorm,
    kinds: list[Groups],
    noisy: bool,
    options: Options,
) -> Split:
    """min norm(T) + the outliers' cost, plus half the squared residual if `noisy`, else with none.

    Y is zero where it is not observed. `norm` is used up.
    """
    scale = unit_scale(Y)
    divisor = scale if noisy else float(norm.weights.max())
    norm.weights = norm.weights / divisor
    kinds = [replace(kind, weight=kind.weight / divisor) for kind in kinds]
    # Each term limits the entries of the dual point to about this.
    dual_sizes = [norm.dual_size(Y.size), *(kind.weight / kind.shape[1] ** 0.5 for kind in kinds)]

    scaled = Y if scale == 1 else Y / scale
    size = float(np.linalg.norm(scaled)) / Y.size**0.5 or 1.0
    thresholded = norm.copies == len(kinds) == 1
    entries = len(kinds) == 1 and kinds[0].shape[1] == 1
    may_hold = thresholded and entries
    exact_first = (0.4 if may_hold else 0.1) * size / min(dual_sizes)
    first = _FIRST_PENALTY if noisy else exact_first
    # The state holds the dual point times the penalty, so its rounding sets a least penalty.
    least = float(np.finfo(np.float32).eps) * size / (options.tol * min(dual_sizes))
    single = options.tol >= 1e-5 and 7 * least <= first and max(dual_sizes) <= 20 * min(dual_sizes)
    # Without noise the penalty has to fall very low, and only one step comes back up for its proof.
    single, least = single and (noisy or may_hold), least if noisy else least / 100
    scaled = scaled.astype(np.float32 if single else float, order="C", copy=False)
    least, count = max(least * single, _LEAST_PENALTY * noisy), norm.copies

    misfit = (EntryMisfit if entries else Misfit)(scaled, kinds, float(noisy), observed)
    penalty = Penalty(count * first, count * Y.size, count * least)
    step_type = ThresholdedStep if thresholded else ConsensusStep
    step = step_type(scaled, norm, misfit, penalty, options.tol, scale * divisor)
    convergence, low_rank = solve(step, options), step.low_rank()
    if thresholded:  # From Y itself, which the step may have rounded.
        sparse = misfit.outliers_of_residual((Y / scale - low_rank).reshape(-1)).reshape(Y.shape)
    else:
        sparse = step.outliers()
    low_rank, sparse = (np.multiply(part, scale, dtype=Y.dtype) for part in (low_rank, sparse))
    return Split(convergence, low_rank, sparse, misfit.multipliers)
