"""`refine=False` against an independent solver."""

import convex
import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

from fastortd import ORTPCA, DegenerateFitWarning, tubal
from fastortd.datasets import make_collection


def problem(shape, seed=0, noise=0.1):
    return make_collection(shape, 1, 0.25, replace=True, noise=noise, random_state=seed).X


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize(
    "shape", [(9, 5), (8, 4, 1), (6, 3, 3), (5, 3, 4), (4, 7, 2), (4, 2, 3, 2)], ids=str
)
def test_the_gap_bounds_the_distance_to_the_optimum(rng, shape, missing):
    X, lam, observed = problem(shape), 0.6, rng.random(shape) >= missing
    optimum = convex.ortpca_optimum(X, lam, observed)
    for tol in 1e-1, 1e-2, 1e-4, 1e-8:
        fit = ORTPCA(lam, refine=False, tol=tol, max_iter=5000).fit(X, mask=observed)
        objective = naive.ortpca_objective(X, fit.low_rank_, lam, observed)
        assert fit.converged_ and fit.gap_ <= tol
        assert -1e-6 <= 1 - optimum / objective <= fit.gap_ + 1e-6
        assert fit.history_["primal"][-1] == pytest.approx(objective, rel=1e-6)
        assert np.nanmax(fit.history_["dual"]) <= optimum * (1 + 1e-6)
        np.testing.assert_allclose(fit.sparse_, (X - fit.low_rank_) * observed, atol=1e-12)
        assert fit.rank_ == tubal.tubal_rank(fit.low_rank_, 1e-10)


@pytest.mark.parametrize("noise", [0, 1e-4, 1e-2, 0.3])
@pytest.mark.parametrize("shape", [(300, 20, 5), (20, 150, 4), (600, 40), (40, 40, 6)], ids=str)
def test_few_iterations_at_any_noise_level(shape, noise):
    X = make_collection(shape, 3, 0.2, replace=True, noise=noise, random_state=0).X
    assert ORTPCA(refine=False).fit(X).n_iter_ <= 25


@given(seed=st.integers(0, 999), exponent=st.integers(-150, 150))
def test_the_optimum_follows_scale_and_order(seed, exponent):
    X = problem((12, 6, 5), seed)
    order = np.random.default_rng(seed).permutation(12)
    scale = 10.0**exponent
    model = ORTPCA(0.5, refine=False, tol=1e-9)
    expected = model.fit(X).low_rank_[order]
    assert naive.error(model.fit(scale * X[order]).low_rank_ / scale, expected) < 1e-4


@pytest.mark.parametrize("missing", [0, 0.1])
def test_float32_reaches_a_true_gap(rng, missing):
    X, observed = problem((80, 30, 8)), rng.random((80, 30, 8)) >= missing
    single = ORTPCA(0.3, refine=False).fit(X.astype(np.float32), mask=observed)
    best = ORTPCA(0.3, refine=False, tol=1e-8).fit(X, mask=observed).history_["dual"][-1]
    objective = naive.ortpca_objective(X, single.low_rank_.astype(float), 0.3, observed)
    assert single.low_rank_.dtype == np.float32
    assert 1 - best / objective <= single.gap_ + 2e-6


def test_stopping_early_warns_with_the_gap():
    with pytest.warns(ConvergenceWarning) as caught:
        fit = ORTPCA(refine=False, max_iter=2).fit(problem((30, 10, 4)))
    assert not fit.converged_ and fit.n_iter_ == 2
    assert f"gap of {fit.gap_:.2e}" in str(caught[0].message)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(
    ("lam", "advice"), [(1e-3, "is zero. Raise lam"), (50, "whole input. Lower lam")]
)
def test_a_useless_lam_warns(rng, refine, missing, lam, advice):
    with pytest.warns(DegenerateFitWarning, match=advice):
        ORTPCA(lam, refine=refine).fit(
            problem((30, 10, 4)), mask=rng.random((30, 10, 4)) >= missing
        )


def test_verbose_shows_the_gap(capsys):
    ORTPCA().fit(problem((30, 10, 4)))
    assert capsys.readouterr() == ("", "")
    fit = ORTPCA(verbose=True).fit(problem((30, 10, 4)))
    assert f"gap {fit.gap_:.1e}" in capsys.readouterr().err
