"""Recovery of planted rings, and the estimator's interface, with default settings."""

import pickle

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from tensorly.tr_tensor import TRTensor, tr_to_tensor

from fastortd import ORTRD
from fastortd.datasets import make_ring_problem


def planted(shape=(24, 20, 28), rank=2, modes=(0, 2), noise=0.01, seed=0):
    return make_ring_problem(shape, rank, modes, 0.02, noise=noise, random_state=seed)


def mislabelled(fit, data):
    return sum(np.sum(a != b) for a, b in zip(fit.outliers_, data.outliers, strict=True))


def test_the_papers_figure_3():
    data = make_ring_problem(random_state=0)
    fit = ORTRD().fit(data.X)
    assert [int(fibres.sum()) for fibres in fit.outliers_] == [240, 0, 240, 0]
    assert mislabelled(fit, data) == 0
    assert naive.error(fit.sparse_, data.sparse) < 0.02
    assert not fit.latent(1).any() and not fit.latent(0)[:, ~fit.outliers_[0]].any()


@pytest.mark.parametrize("noise", [0, 1e-3, 5e-3])
@pytest.mark.parametrize(
    ("shape", "modes"),
    [
        ((24, 20, 28), (0, 1, 2)),
        ((30, 26, 3, 12), (0, 2)),
        ((8, 9, 10, 7, 8), (1, 4)),
        ((150, 12, 15), (1,)),
    ],
    ids=str,
)
def test_recovers_the_tensor_and_the_fibres(shape, modes, noise):
    data = planted(shape, 2, modes, noise)
    fit = ORTRD().fit(data.X)
    assert naive.error(fit.low_rank_, data.clean) < (0.35 * noise or 1e-5)
    assert mislabelled(fit, data) <= 0.06 * sum(map(np.sum, data.outliers))
    if noise:
        assert fit.noise_ == pytest.approx(data.noise, rel=0.1)
        assert naive.error(fit.low_rank_, data.clean) < naive.error(
            ORTRD(refine=False).fit(data.X).low_rank_, data.clean
        )


@pytest.mark.parametrize("noise", [1e-3, 0.3])
def test_clean_data_is_hardly_flagged(noise):
    fit = ORTRD().fit(planted((16, 14, 12, 10), modes=(), noise=noise).X)
    assert max(fibres.mean() for fibres in fit.outliers_) < 1e-3 and fit.hot_entries_.mean() < 1e-4


@pytest.mark.parametrize("share", [0.1, 0.4])
def test_fills_missing_entries_and_fibres(rng, share):
    data = planted((16, 14, 18, 12))
    gaps = (rng.random(data.X.shape) < share) | (rng.random((16, 1, 18, 12)) < 0.05)
    fit = ORTRD().fit(np.where(gaps, np.inf, data.X), mask=~gaps)
    assert naive.error(fit.low_rank_[gaps], data.clean[gaps]) < 0.004
    assert not fit.sparse_[gaps].any() and not fit.flagged_[gaps].any()
    assert_array_equal(ORTRD().fit(np.ma.array(data.X, mask=gaps)).low_rank_, fit.low_rank_)


def test_modes_limit_where_fibres_are_flagged():
    data = planted()
    fit = ORTRD(modes=[-1]).fit(data.X)
    assert not fit.outliers_[0].any() and not fit.outliers_[1].any()
    assert_array_equal(fit.outliers_[2], data.outliers[2])
    assert [scores.shape for scores in fit.scores_] == [(20, 28), (24, 28), (24, 20)]


def test_scores_rank_without_ties_and_set_the_labels():
    fit = ORTRD().fit(planted().X)
    for scores, fibres in zip(fit.scores_, fit.outliers_, strict=True):
        assert_array_equal(scores > fit.threshold_, fibres)
        assert len(np.unique(scores)) > 0.99 * scores.size


@given(seed=st.integers(0, 999), exponent=st.integers(-200, 200))
def test_results_follow_scale(seed, exponent):
    X, scale = planted((16, 14, 18), seed=seed).X, 10.0**exponent
    fit, other = ORTRD().fit(X), ORTRD().fit(scale * X)
    assert naive.error(other.low_rank_ / scale, fit.low_rank_) < 1e-3
    assert other.noise_ / scale == pytest.approx(fit.noise_, rel=0.01)


@given(seed=st.integers(0, 999), axes=st.permutations(range(3)))
def test_the_order_of_axes_and_slices_hardly_matters(seed, axes):
    X, order = planted(seed=seed).X, np.random.default_rng(seed).permutation(24)
    expected = ORTRD().fit(X).low_rank_[order].transpose(axes)
    assert naive.error(ORTRD().fit(X[order].transpose(axes)).low_rank_, expected) < 2e-3


@pytest.mark.parametrize("code", [-9999, 1e20])
def test_fill_codes_are_hot_entries(rng, code):
    data = planted(modes=())
    hit = rng.random(data.X.shape) < 0.002
    fit = ORTRD().fit(np.where(hit, code, data.X))
    assert fit.flagged_[hit].all() and naive.error(fit.low_rank_, data.clean) < 0.004


@pytest.mark.parametrize(("given", "kept"), [("f4", "f4"), (">f8", "f8"), ("i2", "f8")])
def test_dtypes_and_untouched_input(given, kept):
    data = planted()
    X = np.asfortranarray(100 * data.X).astype(given)
    X.flags.writeable = False
    fit = ORTRD().fit(X)
    results = [fit.low_rank_, fit.sparse_, fit.repaired_, fit.latent(0), *fit.to_tensor_ring()]
    assert {result.dtype for result in results} == {np.dtype(kept)}
    assert mislabelled(fit, data) == 0


@pytest.mark.parametrize("rank", [3, 8])
def test_to_tensor_ring(rank):
    data = make_ring_problem(rank=rank, random_state=0)
    cores = ORTRD().fit(data.X).to_tensor_ring()
    assert TRTensor(cores).rank == (rank,) * 5
    assert naive.error(tr_to_tensor(cores), data.clean) < 3e-4


def test_bounds_hold_after_refining():
    X = planted((10, 9, 8)).X
    assert np.abs(ORTRD(phi=2.0).fit(X).low_rank_).max() <= 2


@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize(
    "X",
    [
        np.zeros((9, 10, 11)),
        np.full((9, 10, 11), 7.0),
        np.arange(12.0).reshape(1, 1, 12),
    ],
)
def test_trivial_tensors_are_their_own_low_rank_part(X, refine):
    fit = ORTRD(refine=refine).fit(X)
    assert_allclose(fit.low_rank_, X, atol=1e-2)
    assert fit.converged_ and not fit.flagged_.any()


def test_pickle_and_clone():
    X = planted().X
    fit = ORTRD(tau=[1.0, 2.0, 3.0], modes=(0, 2)).fit(X)
    assert_array_equal(fit.tau_, [1, 2, 3])
    assert_array_equal(pickle.loads(pickle.dumps(fit)).latent(2), fit.latent(2))
    assert_array_equal(clone(fit).fit(X).low_rank_, fit.low_rank_)


GOOD = np.random.default_rng(0).standard_normal((6, 4, 3))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (GOOD[0], "at least 3 axes"),
        (GOOD * np.inf, "infinity"),
        (GOOD * np.nan, "no observed"),
        (GOOD[:0], "empty"),
        (GOOD * 1j, "complex"),
    ],
)
def test_bad_data(X, message):
    with pytest.raises(ValueError, match=message):
        ORTRD().fit(X)


@pytest.mark.parametrize(
    "options",
    [
        {"lam": 0},
        *({"tau": value} for value in (-1, [1, 2], [1, np.nan, 1], "high")),
        *({"alpha": value} for value in ([1, 1], [0, 0, 0], [1, -1, 1])),
        *({"modes": value} for value in ([3], [], ["rows"])),
        *({"noise": value} for value in (-1, "low", np.ones(4), np.zeros(3))),
        {"phi": 0},
        {"varrho": -1},
        {"false_alarm": 0},
        {"tol": 2},
    ],
    ids=str,
)
def test_bad_parameters(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ORTRD(**options).fit(GOOD)
