"""What sensors really do to a cube, on Indian Pines' fields with known noise."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_sample_image
from tensorly.datasets import load_indian_pines

from fastortd import ORTRD, DegenerateFitWarning, demo
from fastortd.datasets import make_ring_problem

SIGMA = 0.01


@pytest.fixture(scope="module")
def clean():
    """The scene's six leading spectral components, so that its own noise is not in the truth."""
    cube = load_indian_pines().tensor[20:76, 40:100, 4:100:2] / 8000
    basis = np.linalg.svd(cube.reshape(-1, cube.shape[2]), full_matrices=False)[2][:6]
    return cube @ basis.T @ basis


@pytest.fixture(scope="module")
def noisy(clean):
    return clean + SIGMA * np.random.default_rng(1).standard_normal(clean.shape)


@pytest.fixture(scope="module")
def floor(clean, noisy):
    return naive.error(ORTRD().fit(noisy).low_rank_, clean)


def test_noise_alone_is_halved(clean, noisy, floor):
    assert floor < 0.5 * naive.error(noisy, clean)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0)], ids=str)
@pytest.mark.parametrize(
    ("share", "size"), [(0.02, 1.5), (0.02, 5), (0.02, 100), (0.2, 5), (0.15, 20)]
)
def test_offset_stripes(rng, clean, noisy, floor, share, size, axes):
    stripes = (rng.random(clean.shape[1:]) < share) * rng.choice([-1, 1], clean.shape[1:])
    fit = ORTRD().fit((noisy + size * SIGMA * stripes).transpose(axes))
    found = fit.outliers_[0] if axes[0] == 0 else fit.outliers_[2].T
    assert np.sum(found != (stripes != 0)) <= 0.1 * np.count_nonzero(stripes)
    assert naive.error(fit.low_rank_.transpose(axes), clean) < (1.1 + 2 * share) * floor


def test_hot_entries_with_fibres_and_the_repair(rng, clean, noisy, floor):
    hot, gaps = rng.random((2, *clean.shape)) < 0.004
    X = np.where(hot, 2.0, noisy)
    X[:, 7, 9] += 0.1
    X[30, 40] = rng.random(clean.shape[2])
    X[gaps] = np.nan
    fit = ORTRD().fit(X)
    assert fit.flagged_[hot & ~gaps].all() and fit.hot_entries_[hot].mean() > 0.95
    assert fit.outliers_[0][7, 9] and fit.outliers_[2][30, 40]
    assert naive.error(fit.low_rank_, clean) < 1.2 * floor

    replaced = fit.flagged_ | gaps
    assert replaced.mean() < 0.012
    assert_array_equal(fit.repaired_[~replaced], X[~replaced])
    assert_array_equal(fit.repaired_[replaced], fit.low_rank_[replaced])
    assert_array_equal(fit.sparse_, np.where(fit.flagged_, X - fit.low_rank_, 0))


def test_uneven_noise_units_and_levels(rng, clean, noisy, floor):
    units, levels = 10 ** rng.uniform(-2, 2, clean.shape[2]), rng.uniform(0, 1e4, clean.shape[2])
    fit = ORTRD().fit(noisy * units + levels)
    assert_allclose(fit.noise_.ravel(), SIGMA * units, rtol=0.25)
    assert naive.error((fit.low_rank_ - levels) / units, clean) < 1.15 * floor


@pytest.mark.parametrize("given", [False, True])
def test_noisy_bands(clean, noisy, floor, given):
    gains = np.where(np.isin(range(clean.shape[2]), (11, 30)), 10.0, 1.0)
    fit = ORTRD(noise=SIGMA * gains if given else "auto").fit(clean + (noisy - clean) * gains)
    assert_allclose(fit.noise_.ravel(), SIGMA * gains, rtol=0.15)
    assert naive.error(fit.low_rank_, clean) < 1.4 * floor and fit.flagged_.mean() < 0.003


def test_noise_given_for_every_entry(rng, clean, noisy):
    gains = np.where(rng.random(clean.shape) < 0.2, 8.0, 1.0)
    X = clean + (noisy - clean) * gains
    informed, blind = (ORTRD(noise=noise).fit(X).low_rank_ for noise in (SIGMA * gains, "auto"))
    assert naive.error(informed, clean) < 0.8 * naive.error(blind, clean)


def test_bad_slices_are_reported_and_filled(clean, noisy):
    X = noisy.copy()
    X[:, 20], X[:, 33], X[:, 45] = 0, X[0, 33], X[:, 44]  # Dead, stuck, repeated.
    X[:, :, 8], X[25] = 1, np.nan  # Saturated, unobserved.
    fit = ORTRD().fit(X)
    assert [slices.tolist() for slices in fit.bad_slices_] == [[25], [20, 33, 45], [8]]
    assert naive.error(fit.low_rank_, clean) < naive.error(noisy, clean)
    assert fit.flagged_[:20, 33].all() and not np.isnan(fit.repaired_).any()
    assert fit.scores_[2].shape == X.shape[:2]


@pytest.mark.parametrize("value", [0, 2])
def test_dead_and_saturated_pixels(rng, clean, noisy, value):
    dead = rng.random(clean.shape[:2]) < 0.02
    fit = ORTRD().fit(np.where(dead[:, :, None], value, noisy))
    assert_array_equal(fit.outliers_[2], dead)
    assert naive.error(fit.low_rank_[dead], clean[dead]) < 0.1


def test_a_bad_slice_on_an_unordered_axis_is_nan(rng, noisy):
    X = rng.permutation(noisy, axis=1)
    X[:, 12] = 0
    with pytest.warns(DegenerateFitWarning, match="Along axis 1, low_rank_ is NaN at 12"):
        fit = ORTRD().fit(X)
    assert_array_equal(np.isnan(fit.low_rank_), X == 0)
    with pytest.raises(ValueError, match="NaN slices"):
        fit.to_tensor_ring()


@pytest.mark.parametrize("feature", ["road", "field edge", "pole"])
def test_real_lines_are_not_stripes(clean, noisy, feature):
    scene, bands = clean.copy(), np.arange(clean.shape[2])
    where, spectrum = {
        "road": (np.s_[:, 30:32], clean[5, 50]),
        "field edge": (np.s_[:, 30:], clean[40, 8]),
        "pole": (np.s_[:, 30], 0.5 + 0.2 * np.sin(bands / 5)),
    }[feature]
    scene[where] = spectrum
    fit = ORTRD().fit(scene + noisy - clean)
    assert fit.outliers_[0][29:32].sum() <= 1 and not any(map(len, fit.bad_slices_))
    assert np.sqrt(np.mean((fit.low_rank_ - scene)[:, 30] ** 2)) < 0.8 * SIGMA


def test_a_constant_border_is_no_fault(clean, noisy, floor):
    X = np.pad(noisy, [(3, 2), (0, 4), (0, 0)], constant_values=0.25)
    fit = ORTRD().fit(X)
    assert not any(map(len, fit.bad_slices_)) and not fit.flagged_[X == 0.25].any()
    assert_array_equal(fit.low_rank_ == 0.25, X == 0.25)
    assert naive.error(fit.low_rank_[3:-2, :-4], clean) == pytest.approx(floor)


@pytest.mark.parametrize("name", ["china.jpg", "flower.jpg"])
def test_a_noisy_photograph_is_improved(rng, name):
    photo = load_sample_image(name)[100:300, 200:450] / 255
    X = photo + 0.05 * rng.standard_normal(photo.shape)
    fit = ORTRD().fit(X)
    assert naive.error(fit.low_rank_, photo) < 0.95 * naive.error(X, photo)
    assert fit.flagged_.mean() < 0.01


def test_the_false_alarm_rate_is_kept_and_changes_only_the_labels():
    X = make_ring_problem((60, 70, 80), 2, (), noise=0.05, random_state=0).X
    strict, lax = ORTRD().fit(X), ORTRD(false_alarm=0.02).fit(X)
    assert all(0.007 < fibres.mean() < 0.025 for fibres in lax.outliers_)
    assert_array_equal(strict.low_rank_, lax.low_rank_)


def test_demo_cleans_indian_pines(capsys):
    demo.clean_indian_pines()
    assert "dead columns: [70]" in capsys.readouterr().out


def test_grey_saved_as_colour_is_cleaned_like_grey():
    data = make_ring_problem((30, 28, 20), 2, (0,), 0.02, noise=0.05, random_state=0)
    fit = ORTRD().fit(np.stack([data.X] * 3, axis=-1)[None])
    assert [marks.any() for marks in fit.outliers_] == [False, True, False, False, False]
    assert fit.noise_ == pytest.approx(data.noise, rel=0.15)
    assert np.array_equal(fit.outliers_[1][0], np.stack([data.outliers[0]] * 3, axis=-1))
    assert_allclose(fit.low_rank_[0, ..., 2], ORTRD().fit(data.X).low_rank_)
