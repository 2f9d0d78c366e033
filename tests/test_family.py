import convex
import cvxpy as cp
import naive
import numpy as np
import pytest
import tensorly

from fastortd import DegenerateFitWarning, RobustDecomposition
from fastortd.datasets import make_collection, make_ring_problem
from fastortd.family import LOW_RANK, OUTLIERS


def low_rank_norm(name, T, shape, axis):
    index, order = convex.positions(shape), len(shape)
    if name == "tubal":
        return convex.tubal_nuclear_norm(T, shape)
    matrices = {
        "matrix": [tensorly.unfold(index, axis)],
        "tucker": [tensorly.unfold(index, k) for k in range(order)],
        "train": [index.reshape(np.prod(shape[:k]), -1) for k in range(1, order)],
        "ring": [naive.unfold(index, k) for k in range(order)],
    }[name]
    return sum(cp.normNuc(convex.arrange(T, matrix)) for matrix in matrices)


@pytest.mark.parametrize(("noise", "missing", "axis"), [(0, 0, 1), (0, 0.15, 2), (0.2, 0.15, 0)])
@pytest.mark.parametrize("outliers", OUTLIERS)
@pytest.mark.parametrize("low_rank", LOW_RANK)
def test_every_pair_reaches_the_optimum(rng, low_rank, outliers, noise, missing, axis):
    shape = (4, 3, 3) if low_rank == "tubal" else (3, 2, 3, 2)
    X, observed = 2 + rng.standard_normal(shape), rng.random(shape) >= missing
    model = RobustDecomposition(low_rank, outliers, noise=noise, modes=[0, 2], sample_axis=axis)
    fit = model.fit(X, mask=observed)

    groups = {"entries": [[]], "fibres": [[0], [2]], "slices": [np.delete(range(X.ndim), axis)]}[
        outliers
    ]
    weights = np.broadcast_to(fit.outlier_weight_, X.ndim)[[0, 2]]
    T, parts = cp.Variable(X.size), [cp.Variable(X.size) for _ in groups]
    residual = cp.multiply(observed.ravel().astype(float), X.ravel() - T - sum(parts))
    cost = fit.low_rank_weight_ * low_rank_norm(low_rank, T, shape, axis)
    for weight, part, axes in zip(weights, parts, groups, strict=False):
        cost += weight * cp.sum(convex.group_norms(part, shape, axes))
    cost, exact = (cost + cp.sum_squares(residual) / 2, []) if noise else (cost, [residual == 0])
    optimum, reached = (
        convex.minimum(cost, exact + fixed) for fixed in ([], [fit.low_rank_.ravel() == T])
    )
    assert fit.converged_ and 1 - optimum / reached <= fit.gap_ + 2e-6
    assert np.nanmax(fit.history_["dual"]) <= optimum * (1 + 2e-6)
    if not noise:
        np.testing.assert_allclose(fit.sparse_, (X - fit.low_rank_) * observed, atol=1e-4)


def planted(low_rank, rng):
    if low_rank in ("matrix", "tubal"):
        return make_collection(
            (90, 80) if low_rank == "matrix" else (50, 45, 12), 3, random_state=0
        ).clean
    if low_rank == "tucker":
        return tensorly.cp_to_tensor(
            (None, [rng.standard_normal((size, 2)) for size in (40, 35, 30)])
        )
    return make_ring_problem((14, 15, 13, 14), 2, random_state=0).clean


@pytest.mark.parametrize(
    ("low_rank", "outliers"),
    [
        pytest.param("matrix", "entries", id="RPCA"),
        pytest.param("matrix", "fibres", id="Outlier Pursuit"),
        pytest.param("tubal", "entries", id="TRPCA"),
        pytest.param("tubal", "fibres", id="tube outliers"),
        pytest.param("tubal", "slices", id="OR-TPCA"),
        pytest.param("tucker", "entries", id="HoRPCA"),
        pytest.param("tucker", "fibres", id="Hu and Work"),
        pytest.param("train", "entries", id="TT-RPCA"),
        pytest.param("ring", "entries", id="RTRC"),
        pytest.param("ring", "fibres", id="ORTRD"),
    ],
)
def test_each_named_method_recovers_with_its_defaults(rng, low_rank, outliers):
    clean = planted(low_rank, rng)
    shape = {"entries": clean.shape, "fibres": (*clean.shape[:-1], 1), "slices": (len(clean), 1, 1)}
    hit = np.broadcast_to(rng.random(shape[outliers]) < 0.06, clean.shape)
    fit = RobustDecomposition(low_rank, outliers).fit(
        clean + hit * clean.std() * rng.standard_normal(clean.shape)
    )
    # A sample that is corrupted throughout has no clean version to find.
    judged = ~hit if outliers == "slices" or (low_rank, outliers) == ("matrix", "fibres") else ...
    assert hit.any() and naive.error(fit.low_rank_[judged], clean[judged]) < 5e-3


def test_the_weights_of_the_literature(rng):
    X = rng.random((8, 5, 4))
    weights = [
        RobustDecomposition(name).fit(X).outlier_weight_ for name in ("matrix", "tubal", "ring")
    ]
    assert weights == pytest.approx([20**-0.5, 32**-0.5, 40**-0.5 + 20**-0.5 + 32**-0.5])


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_noise_is_removed_at_any_scale(rng, scale):
    clean = planted("tubal", rng)
    X = clean + 0.3 * rng.standard_normal(clean.shape) + 20 * (rng.random(clean.shape) < 0.03)
    fit = RobustDecomposition("tubal", noise=0.3 * scale).fit(scale * X)
    assert np.std(fit.low_rank_ / scale - clean) < 0.25


def test_warnings(rng):
    X = rng.random((8, 7, 6))
    for weight, advice in (1e-3, "is zero. Raise"), (100, "whole input. Lower"):
        with pytest.warns(DegenerateFitWarning, match=advice):
            RobustDecomposition(outlier_weight=weight).fit(X)
    X[3] = np.nan
    with pytest.warns(DegenerateFitWarning, match="axis 0, low_rank_ is NaN at 3"):
        assert np.isnan(RobustDecomposition().fit(X).low_rank_[3]).all()


@pytest.mark.parametrize(
    "options",
    [
        {"low_rank": "cp"},
        {"outliers": "rows"},
        {"noise": -1},
        {"outlier_weight": [1, 2]},
        {"sample_axis": 3},
    ],
    ids=str,
)
def test_bad_parameters(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        RobustDecomposition(**options).fit(np.ones((3, 4, 5)))
