"""Seeded generators for the papers' problems."""

from typing import Literal, NamedTuple

import numpy as np

from .kernels.runtime import Array
from .tubal import t_product
from .validation import check_count, check_number

__all__ = ["Collection", "make_collection"]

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


def _check_share(name: str, share: float) -> None:
    check_number(name, share, zero=True, below=1)


def _random_subset(rng: np.random.Generator, shape: tuple[int, ...], share: float) -> Array:
    chosen = np.zeros(shape, bool)
    chosen.flat[rng.choice(chosen.size, round(share * chosen.size), replace=False)] = True
    return chosen
