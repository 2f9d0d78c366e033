"""`refine=False` against an independent solver."""

import convex
import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

from fastortd import ORTRD, DegenerateFitWarning
from fastortd.datasets import make_ring_problem
from fastortd.kernels import thresholding


def problem(shape, seed=0):
    data = make_ring_problem(shape, 2, (0, 1), 0.15, noise=0.05, random_state=seed)
    return data.X + 4 * data.sparse


def objective(fit, Y, observed, alpha):
    latent = [fit.latent(k) for k in range(Y.ndim)]
    np.testing.assert_allclose(sum(latent), fit.sparse_, atol=1e-5)
    outliers = sum(fit.tau_[k] * np.linalg.norm(S, axis=k).sum() for k, S in enumerate(latent))
    misfit = np.sum((observed * (Y - fit.low_rank_ - sum(latent))) ** 2) / 2
    return misfit + fit.lam_ * naive.ring_nuclear_norm(fit.low_rank_, alpha) + outliers


@pytest.mark.parametrize(
    "change", ["plain", "mask", "weights", "one unfolding", "phi", "varrho", "everything"]
)
@pytest.mark.parametrize("shape", [(4, 5, 3), (3, 2, 4, 3), (2, 3, 2, 2, 2)], ids=str)
def test_the_gap_bounds_the_distance_to_the_optimum(rng, shape, change):
    Y, order = problem(shape), len(shape)
    observed = rng.random(shape) > (0.15 if change in ("mask", "everything") else -1)
    model = {
        "lam": 1.0,
        "tau": np.linspace(0.55, 0.7, order),
        "alpha": np.full(order, 1 / order),
        "modes": range(order),
    }
    if change in ("weights", "everything"):
        model |= {"alpha": rng.dirichlet(np.full(order, 5)), "modes": [0, 2]}
    if change == "one unfolding":
        model |= {"alpha": np.eye(order)[1], "modes": [0], "tau": np.full(order, 0.8)}
    free = ORTRD(**model, refine=False).fit(Y, mask=observed)
    assert free.sparse_.any()
    if change in ("phi", "everything"):
        model["phi"] = 0.5 * np.abs(free.low_rank_).max()
    if change in ("varrho", "everything"):
        model["varrho"] = 0.2 * np.abs(free.sparse_).max()

    optimum = convex.ortrd_optimum(Y, observed, **model)
    for tol in 1e-2, 1e-4, 1e-7:
        fit = ORTRD(**model, refine=False, tol=tol, max_iter=10_000).fit(Y, mask=observed)
        reached = objective(fit, Y, observed, model["alpha"])
        assert fit.converged_ and -1e-6 <= 1 - optimum / reached <= fit.gap_ + 1e-6
        assert np.nanmax(fit.history_["dual"]) <= optimum * (1 + 1e-6)
        assert not fit.sparse_[~observed].any()
        assert np.abs(fit.low_rank_).max() <= model.get("phi", np.inf)
        crossing = [
            np.linalg.norm(fit.latent(k), axis=j).max()
            for k in range(order)
            for j in range(order)
            if j != k
        ]
        assert max(crossing) <= model.get("varrho", np.inf) * (1 + 1e-12)


def test_large_low_rank_unfoldings_get_a_true_gap(monkeypatch):
    data = make_ring_problem((18, 18, 18, 18), 2, noise=0.01, random_state=0)
    model = ORTRD(45 * data.noise, 7 * data.noise, refine=False)
    best = model.set_params(tol=1e-7).fit(data.X).history_["dual"][-1]
    monkeypatch.setattr(thresholding, "LARGE", 300)
    fit = model.set_params(tol=1e-4).fit(data.X)
    assert 1 - best / objective(fit, data.X, True, [0.25] * 4) <= fit.gap_ + 1e-6 < 1.01e-4


def test_noise_just_above_the_threshold_of_a_large_unfolding(monkeypatch):
    data = make_ring_problem((330, 36, 30), 2, (0, 2), 0.02, noise=0.05, random_state=0)
    monkeypatch.setattr(thresholding, "LARGE", 300)
    tau = data.noise * np.array([20.8, 9.0, 8.5])
    assert ORTRD(81.3 * data.noise, tau, refine=False, max_iter=200).fit(data.X).converged_


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("noise", [1e-5, 1e-3, 1e-1])
def test_converges_at_any_noise_level_and_precision(dtype, noise):
    data = make_ring_problem((6,) * 5, 1, [1], 0.005, noise=noise, random_state=3)
    fit = ORTRD(noise=data.noise, refine=False).fit(data.X.astype(dtype))
    assert fit.n_iter_ < 200 and fit.low_rank_.dtype == fit.sparse_.dtype == dtype


def test_default_penalties_find_the_fibres():
    data = make_ring_problem(random_state=0)
    fit = ORTRD(refine=False).fit(data.X)
    assert fit.noise_ == pytest.approx(data.noise, rel=0.1)
    assert naive.error(fit.low_rank_, data.clean) < 6e-4
    assert sum(np.sum(a != b) for a, b in zip(fit.outliers_, data.outliers, strict=True)) <= 3


@given(seed=st.integers(0, 999), exponent=st.integers(-100, 100), shift=st.integers(0, 2))
def test_the_optimum_follows_scale_and_rotation(seed, exponent, shift):
    Y, scale, axes = problem((6, 5, 4), seed), 10.0**exponent, np.roll(range(3), shift)
    expected = ORTRD(2.0, 1.2, refine=False, tol=1e-9).fit(Y).low_rank_.transpose(axes)
    fit = ORTRD(2 * scale, 1.2 * scale, refine=False, tol=1e-9).fit(scale * Y.transpose(axes))
    assert naive.error(fit.low_rank_ / scale, expected) < 1e-3


def test_an_unobserved_slice_is_nan_not_zero():
    Y = problem((8, 7, 6))
    Y[:, 3] = np.nan
    with pytest.warns(DegenerateFitWarning, match="Along axis 1, low_rank_ is NaN at 3"):
        fit = ORTRD(2.0, 1.2, refine=False).fit(Y)
    np.testing.assert_array_equal(np.isnan(fit.low_rank_), np.isnan(Y))


def test_stopping_early_warns_with_the_gap():
    with pytest.warns(ConvergenceWarning, match=r"duality gap of \d"):
        assert not ORTRD(2.0, 1.2, refine=False, max_iter=3).fit(problem((8, 7, 6))).converged_


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize(
    ("lam", "advice"), [(1e4, "is zero. Lower lam"), (1e-7, "whole input. Raise lam")]
)
def test_a_useless_lam_warns(refine, lam, advice):
    with pytest.warns(DegenerateFitWarning, match=advice):
        ORTRD(lam, 1.0, refine=refine).fit(problem((8, 7, 6)))
