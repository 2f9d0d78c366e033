"""Seeded generators for the papers' problems."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .cores import cores_to_tensor
from .kernels.runtime import Array
from .tubal import t_product
from .validation import check_count, check_modes, check_number, finite_array

__all__ = ["Collection", "Corrupted", "corrupt_fibres", "make_collection", "make_ring_problem"]

Seed = int | np.random.Generator | None


class Collection(NamedTuple):
    """Samples along axis 0, what they were before corruption, and which are outliers."""

    X: Array
    clean: Array
    outliers: Array


def make_collection(
    shape: tuple[int, ...] = (60, 60, 60),
    rank: int | None = None,
    outlier_share: float = 0.4,
    *,
    outlier_scale: float = 1.0,
    distribution: Literal["gaussian", "sign"] = "gaussian",
    replace: bool = False,
    noise: float = 0.0,
    random_state: Seed = None,
) -> Collection:
    """The synthetic problem of Zhou and Feng (2017); the defaults are the first row of their table.

    The clean tensor, of shape (samples, rows, *tubes), is the t-product of two Gaussian factors of
    tubal rank `rank` (by default 0.15 of the shorter side). A share of the samples has Gaussian or
    +-1 entries, times `outlier_scale`, added to it. With `replace`, those entries are scaled by the
    clean tensor's deviation and stand in for the sample. `noise` is relative to that deviation too.
    """
    if len(shape) < 2:
        raise ValueError(f"shape must be (samples, rows, *tubes), not {shape}")
    for size in shape:
        check_count("each size", size)
    check_count("rank", rank, None)
    _check_share("outlier_share", outlier_share)
    check_number("outlier_scale", outlier_scale, zero=True)
    check_number("noise", noise, zero=True)
    if distribution not in ("gaussian", "sign"):
        raise ValueError(f"distribution must be 'gaussian' or 'sign', not {distribution!r}")

    rng, (samples, rows, *tubes) = np.random.default_rng(random_state), shape
    rank = rank or max(round(0.15 * min(samples, rows)), 1)
    clean = t_product(
        rng.standard_normal((samples, rank, *tubes)), rng.standard_normal((rank, rows, *tubes))
    )
    outliers, deviation = _random_subset(rng, (samples,), outlier_share), clean.std()
    junk = rng.standard_normal((outliers.sum(), *shape[1:]))
    junk = outlier_scale * (np.sign(junk) if distribution == "sign" else junk)
    X = clean.copy()
    X[outliers] = deviation * junk if replace else clean[outliers] + junk
    if noise:
        X += noise * deviation * rng.standard_normal(shape)
    return Collection(X, clean, outliers)


class Corrupted(NamedTuple):
    """X = clean + sparse + noise. ``outliers[k]`` marks the corrupted mode-k fibres."""

    X: Array
    clean: Array
    sparse: Array
    outliers: list[Array]
    noise: float  # The standard deviation.


def make_ring_problem(
    shape: tuple[int, ...] = (20, 20, 20, 20),
    rank: int = 3,
    modes: Sequence[int] = (0, 2),
    outlier_share: float = 0.03,
    *,
    noise: float = 1e-3,
    random_state: Seed = None,
) -> Corrupted:
    """The synthetic problem of Qiu et al. (2024); the defaults are those of their Figure 3.

    The clean tensor is a ring of Gaussian cores, and `corrupt_fibres` adds Gaussian outliers to it.
    """
    for size in (*shape, rank):
        check_count("rank and each size", size)
    rng = np.random.default_rng(random_state)
    clean = cores_to_tensor([rng.standard_normal((rank, size, rank)) for size in shape])
    return corrupt_fibres(
        clean, modes, outlier_share, noise=noise, distribution="gaussian", random_state=rng
    )


def corrupt_fibres(
    clean: ArrayLike,
    modes: Sequence[int],
    outlier_share: float = 0.01,
    *,
    noise: float = 0.05,
    distribution: Literal["uniform", "gaussian"] = "uniform",
    random_state: Seed = None,
) -> Corrupted:
    """Add U(-1, 1) or N(0, 1) entries to a share of the fibres of each of `modes`, and noise.

    `noise` is relative to the clean tensor's root mean square. The defaults are those that Qiu et
    al. (2024) apply to real data scaled to [0, 1].
    """
    clean = finite_array(clean, "clean", min_order=2)
    _check_share("outlier_share", outlier_share)
    check_number("noise", noise, zero=True)
    if distribution not in ("uniform", "gaussian"):
        raise ValueError(f"distribution must be 'uniform' or 'gaussian', not {distribution!r}")
    rng, sparse = np.random.default_rng(random_state), np.zeros(clean.shape)
    outliers = [np.zeros(np.delete(clean.shape, k), bool) for k in range(clean.ndim)]
    for k in check_modes(modes, clean.ndim) if len(modes) else []:
        outliers[k] = _random_subset(rng, outliers[k].shape, outlier_share)
        size = outliers[k].sum(), clean.shape[k]
        junk = rng.uniform(-1, 1, size) if distribution == "uniform" else rng.standard_normal(size)
        np.moveaxis(sparse, k, -1)[outliers[k]] += junk
    deviation = noise * float(np.sqrt(np.mean(np.square(clean, dtype=float))))
    X = clean + sparse + deviation * rng.standard_normal(clean.shape)
    return Corrupted(X, clean, sparse, outliers, deviation)


def _check_share(name: str, share: float) -> None:
    check_number(name, share, zero=True, below=1)


def _random_subset(rng: np.random.Generator, shape: tuple[int, ...], share: float) -> Array:
    chosen = np.zeros(shape, bool)
    chosen.flat[rng.choice(chosen.size, round(share * chosen.size), replace=False)] = True
    return chosen
