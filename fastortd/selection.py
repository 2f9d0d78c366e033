"""Rules that choose penalties and ranks from the data."""

import numpy as np

from .kernels.runtime import Array
from .unfoldings import ring_unfoldings

MAD_TO_DEVIATION = 1.4826
USUAL_SEED = 256


def sample_weight(rule: str | float, samples: int, rows: int) -> float:
    """OR-TPCA's lam.

    Recovery needs lam below 1 / (1 + sqrt(outliers / rows)), one over the spectral norm of that
    many random unit samples. "auto" stays just under it for up to 40 % of outliers. On wide data it
    also keeps samples * lam^2 below the number of rows, past which L takes in all the noise.
    """
    if rule == "auto":
        return float(min(0.95 / (1 + np.sqrt(0.4 * samples / rows)), np.sqrt(0.7 * rows / samples)))
    if rule == "paper":
        return float(1 / np.sqrt(np.log(max(samples, 2))))
    return float(rule)


def first_seed_size(sample_entries: int) -> int:
    """More than usual of small samples, which cost little, and fewer of huge ones."""
    cheap, affordable = min(2**18 // sample_entries, 2048), max(2**23 // sample_entries, 32)
    return min(max(USUAL_SEED, cheap), affordable)


def seed_size(rank: int, samples: int) -> int:
    """How many samples span a subspace of this rank, after Theorem 2 of Zhou and Feng."""
    return int(2.5 * rank * np.log(samples))


def ring_penalties(
    shape: tuple[int, ...], alpha: Array, observed_share: float
) -> tuple[float, Array]:
    """ORTRD's lam and tau for noise of deviation one.

    tau is about the largest norm of a noise fibre. lam is below the noise's spectral norm, which
    lessens the bias, but high enough that bad fibres cost more in T than in their own S_k.
    """
    size, lengths = float(np.prod(shape)), np.array(shape)
    edges = [np.sqrt(width) + np.sqrt(size / width) for width, _ in ring_unfoldings(shape)]
    lam = 0.7 * np.sqrt(observed_share) * (alpha @ edges) / alpha.sum() ** 2
    return float(lam), np.sqrt(observed_share * lengths) + np.sqrt(np.log(size / lengths))


def rounding_error(dtype: np.dtype) -> float:
    """The relative error that a transform and a decomposition leave behind."""
    return 30 * float(np.finfo(dtype).eps)


def noise_edge(values: Array, rows: int, cols: int) -> float:
    """The level above which singular values are signal.

    `values` has a descending row for each of several rows x cols matrices with the same noise.
    """
    short, long = sorted((rows, cols))
    if short == 1:
        return 0.0
    squares = values[:, :short] ** 2
    # Past half of the spectrum the median is signal, but then a cliff shows where the noise starts.
    for rank in range(max(short // 2, 1), int(0.8 * short) + 1):
        freedom = (short - rank) * (long - rank)
        deviation = np.sqrt(squares[:, rank:].mean(axis=0).sum() / freedom)
        edge = deviation * (np.sqrt(short - rank) + np.sqrt(long - rank))
        if freedom >= 4 and np.sqrt(squares[:, rank - 1].mean()) > 4 * edge:
            return float(2 * edge)
    ratio = short / long  # Gavish and Donoho's (2014) hard threshold for unknown noise.
    factor = 0.56 * ratio**3 - 0.95 * ratio**2 + 1.82 * ratio + 1.43
    return float(factor * np.median(values[:, :short]))
