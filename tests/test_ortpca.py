"""Recovery, detection and the estimator's interface, with default settings."""

import pickle

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from fastortd import ORTPCA, DegenerateFitWarning, demo, tubal
from fastortd.datasets import make_collection


def planted(shape=(60, 20, 6), rank=3, share=0.2, seed=0, **options):
    return make_collection(shape, rank, share, **{"replace": True, **options}, random_state=seed)


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("share", [0, 0.1, 0.4])
@pytest.mark.parametrize(
    ("shape", "rank"),
    [((60, 30, 7), 4), ((700, 16, 4), 2), ((40, 150, 6), 3), ((200, 60), 5), ((70, 24, 6, 3), 3)],
    ids=str,
)
def test_recovers_rank_labels_and_samples(shape, rank, share, noise):
    X, clean, outliers = planted(shape, rank, share, noise=noise)
    fit = ORTPCA().fit(X)
    assert fit.rank_ == rank
    assert_array_equal(fit.outliers_, outliers)
    assert_array_equal(fit.predict(X) == -1, outliers)
    assert naive.error(fit.low_rank_[~outliers], clean[~outliers]) < (0.6 * noise or 1e-13)
    assert_allclose(fit.sparse_[outliers], (X - fit.low_rank_)[outliers])
    assert not fit.sparse_[~outliers].any()


@pytest.mark.parametrize(("lam", "refine"), [("auto", True), ("paper", True), ("paper", False)])
@pytest.mark.parametrize("options", [{}, {"outlier_scale": 0.1}, {"distribution": "sign"}], ids=str)
def test_the_papers_problem(lam, refine, options):
    X, _, outliers = make_collection((60, 60, 12), **options, random_state=0)
    fit = ORTPCA(lam, refine=refine).fit(X)
    assert fit.rank_ == 9
    assert_array_equal(fit.outliers_, outliers)


@pytest.mark.parametrize("noise", [0, 1e-3, 0.05])
@pytest.mark.parametrize(
    ("shape", "missing"),
    [((80, 30, 6), 0.1), ((80, 30, 6), 0.4), ((150, 60), 0.2), ((40, 90, 5), 0.2)],
)
def test_fills_missing_values(rng, shape, missing, noise):
    X, clean, outliers = planted(shape, noise=noise)
    gaps = rng.random(shape) < missing
    X[gaps] = np.nan
    fit = ORTPCA().fit(X)
    assert fit.rank_ == 3
    assert_array_equal(fit.outliers_, outliers)
    assert_allclose(fit.score_samples(X), -fit.scores_)
    assert naive.error(fit.low_rank_[~outliers], clean[~outliers]) < (0.8 * noise or 1e-6)
    assert not fit.sparse_[gaps].any()


def test_nan_masked_arrays_and_mask_agree(rng):
    X = planted(noise=0.02).X
    gaps = rng.random(X.shape) < 0.1
    expected, junk = ORTPCA().fit(np.where(gaps, np.nan, X)).low_rank_, np.where(gaps, np.inf, X)
    assert_array_equal(ORTPCA().fit(np.ma.array(junk, mask=gaps)).low_rank_, expected)
    assert_array_equal(ORTPCA().fit(junk, mask=1 - gaps).low_rank_, expected)


@pytest.mark.parametrize("shape", [(120, 30, 8), (80, 200), (60, 150, 4)], ids=str)
def test_new_samples_are_labelled_and_projected(rng, shape):
    X, clean, outliers = planted(shape, noise=0.03)
    half = len(X) // 2
    fit, new, inliers = ORTPCA().fit(X[:half]), X[half:], ~outliers[half:]
    for mask in None, rng.random(new.shape) > 0.2:
        assert_array_equal(fit.predict(new, mask) == 1, inliers)
        assert_array_equal(fit.decision_function(new, mask) > 0, inliers)
        restored = fit.inverse_transform(fit.transform(new, mask))
        assert naive.error(restored[inliers], clean[half:][inliers]) < 0.025
    assert_allclose(fit.score_samples(new[:1]), fit.score_samples(new)[:1])


@pytest.mark.parametrize("shape", [(50, 12), (50, 12, 5), (50, 12, 4, 3)], ids=str)
def test_components_and_codes_follow_the_t_product(shape):
    X = planted(shape, 2).X
    fit, samples = ORTPCA().fit(X), X.swapaxes(0, 1)
    assert fit.components_.shape == (12, 2, *shape[2:])
    codes = tubal.t_product(tubal.transpose(fit.components_), samples)
    assert_allclose(fit.transform(X), codes.swapaxes(0, 1).reshape(50, -1), atol=1e-11)
    assert_allclose(
        tubal.t_product(fit.components_, codes).swapaxes(0, 1), fit.low_rank_, atol=1e-11
    )


@pytest.mark.parametrize("axis", [1, 2, -1])
def test_any_sample_axis(axis):
    X = planted(noise=0.02).X
    moved, expected = np.ascontiguousarray(np.moveaxis(X, 0, axis)), ORTPCA().fit(X)
    fit = ORTPCA(sample_axis=axis).fit(moved)
    assert_allclose(fit.scores_, expected.scores_)
    assert_allclose(fit.low_rank_, np.moveaxis(expected.low_rank_, 0, axis), atol=1e-10)
    assert_allclose(fit.inverse_transform(fit.transform(moved)), fit.low_rank_, atol=1e-10)


@given(seed=st.integers(0, 999), exponent=st.integers(-150, 150))
def test_results_follow_scale_and_order(seed, exponent):
    X, scale = planted(seed=seed, noise=0.05).X, 10.0**exponent
    order = np.random.default_rng(seed).permutation(len(X))
    fit, other = ORTPCA().fit(X), ORTPCA().fit(scale * X[order])
    assert_allclose(other.scores_, fit.scores_[order], rtol=1e-5, atol=1e-5)
    assert naive.error(other.low_rank_ / scale, fit.low_rank_[order]) < 1e-8


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("change", ["offset", "gains", "repeats", "border", "huge outlier"])
def test_awkward_collections(rng, change, noise):
    X, _, outliers = planted((50, 80, 6), noise=noise)
    X, outliers = {
        "offset": (X + 1e6, outliers),
        "gains": (X * np.exp(rng.uniform(-2, 2, (50, 1, 1))) if not noise else X, outliers),
        "repeats": (X.repeat(2, axis=0), outliers.repeat(2)),
        "border": (np.pad(X, [(0, 0), (60, 60), (0, 0)]), outliers),
        "huge outlier": (np.where(outliers[:, None, None], 1e8 * X, X), outliers),
    }[change]
    fit = ORTPCA().fit(X)
    assert_array_equal(fit.outliers_, outliers)
    assert fit.rank_ == 3 + (change == "offset")


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(("rows", "rank"), [(3, 2), (10, 7)])
def test_rank_above_half_the_rows(rows, rank, noise):
    X = planted((300, rows, 4), rank, 0, noise=noise).X
    assert ORTPCA().fit(X).rank_ == rank


def test_rank_and_false_alarm_can_be_set():
    X = planted((2000, 12, 4), 2, 0, noise=0.1).X
    assert ORTPCA(rank=5).fit(X).rank_ == 5
    assert 0.01 < ORTPCA(false_alarm=0.05).fit(X).outliers_.mean() < 0.1


@pytest.mark.parametrize("digit", [0, 4, 6])
def test_ranks_foreign_digits_first(rng, digit):
    digits = load_digits()
    own, others = digits.images[digits.target == digit], digits.images[digits.target != digit]
    X = np.concatenate([own, rng.permutation(others)[:15]])
    assert roc_auc_score(np.arange(len(X)) >= len(own), ORTPCA().fit(X).scores_) > 0.97


def test_demo_finds_the_digits(capsys):
    demo.find_foreign_digits()
    assert "of the others and 0 zeros" in capsys.readouterr().out


@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize(
    ("given", "kept"), [("f4", "f4"), ("f2", "f4"), (">f8", "f8"), ("i2", "f8")]
)
def test_dtypes_and_untouched_input(refine, given, kept):
    data = planted(noise=0.05)
    X = np.asfortranarray(100 * data.X).astype(given)
    X.flags.writeable = False
    fit = ORTPCA(refine=refine).fit(X)
    results = [fit.low_rank_, fit.sparse_, fit.components_, fit.inverse_transform(fit.transform(X))]
    assert {result.dtype for result in results} == {np.dtype(kept)}
    assert_array_equal(fit.outliers_, data.outliers)


def test_exact_float32_data():
    X, _, outliers = planted()
    single = X.astype(np.float32)
    assert ORTPCA().fit(single).rank_ == 3
    assert_array_equal(ORTPCA().fit(single).outliers_, outliers)
    assert_array_equal(ORTPCA().fit(X).predict(single) == -1, outliers)


@pytest.mark.parametrize(
    "X",
    [
        np.zeros((9, 4, 3)),
        np.full((9, 4, 3), 7.0),
        np.full((9, 4), 7.0),
        np.arange(12.0).reshape(1, 4, 3),
    ],
)
def test_trivial_tensors_are_their_own_low_rank_part(X):
    fit = ORTPCA().fit(X)
    assert_allclose(fit.low_rank_, X, atol=1e-12)
    assert fit.converged_ and not fit.outliers_.any() and np.isfinite(fit.scores_).all()
    assert_allclose(fit.inverse_transform(fit.transform(X)), X, atol=1e-12)


def test_pure_noise_warns(rng):
    with pytest.warns(DegenerateFitWarning, match="low-rank part is zero"):
        fit = ORTPCA().fit(rng.standard_normal((100, 30, 4)))
    assert fit.rank_ == 0 and not fit.outliers_.any()


def test_a_row_missing_everywhere_warns():
    X = planted().X
    X[:, 4] = np.nan
    with pytest.warns(DegenerateFitWarning, match="Row 4 is missing"):
        ORTPCA().fit(X)


def test_pickle_clone_and_pipeline():
    X, _, outliers = planted(noise=0.02)
    fit = ORTPCA(lam=0.4, tol=1e-3).fit(X)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).score_samples(X), fit.score_samples(X))
    assert_array_equal(clone(fit).fit_predict(X) == -1, outliers)
    inliers = X[~outliers]
    labels = inliers[:, 0, 0] > 0
    assert (
        make_pipeline(ORTPCA(), LogisticRegression(max_iter=999))
        .fit(inliers, labels)
        .score(inliers, labels)
        > 0.95
    )


GOOD = np.random.default_rng(0).standard_normal((6, 4, 3))


@pytest.mark.parametrize(
    ("X", "mask", "message"),
    [
        (np.where(GOOD > 1, np.inf, GOOD), None, r"infinity, first at \("),
        (GOOD * np.nan, None, "no observed entries"),
        (GOOD, np.zeros(GOOD.shape), "no observed entries"),
        (np.r_[GOOD, GOOD[:1] * np.nan], None, "no observed entries in sample 6"),
        (GOOD[:0], None, "empty"),
        (GOOD[0, 0], None, "at least 2 axes"),
        (GOOD * 1j, None, "complex"),
        (GOOD.astype(str), None, "text"),
        (GOOD, np.ones((6, 4)), r"mask has shape \(6, 4\)"),
        (GOOD, GOOD, "mask must hold"),
    ],
)
def test_bad_data(X, mask, message):
    with pytest.raises(ValueError, match=message):
        ORTPCA().fit(X, mask=mask)


@pytest.mark.parametrize(
    "options",
    [
        *({"lam": value} for value in (0, -1, np.nan, np.inf, "best", None, [1, 2])),
        *({"sample_axis": value} for value in (3, -4, 1.0)),
        *({"rank": value} for value in (0, 5, 1.5)),
        {"rank": 2, "refine": False},
        {"refine": "no"},
        {"false_alarm": 1},
        {"tol": 0},
        {"max_iter": 0},
        {"n_jobs": 0},
    ],
    ids=str,
)
def test_bad_parameters(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ORTPCA(**options).fit(GOOD)


def test_bad_new_samples():
    X = planted().X
    with pytest.raises(NotFittedError):
        ORTPCA().predict(X)
    fit = ORTPCA().fit(X)
    with pytest.raises(ValueError, match=r"shape \(20, 5\)"):
        fit.transform(X[:, :, :5])
    with pytest.raises(ValueError, match="single sample keeps its sample axis"):
        fit.predict(X[0])
    with pytest.raises(ValueError, match="codes must have shape"):
        fit.inverse_transform(np.ones((2, 5)))
