import pickle
import tracemalloc

import h5py
import numpy as np
import pytest
import zarr
from naive import error
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits, load_sample_image
from sklearn.metrics import roc_auc_score

from fastortd import ORTPCA, ORTRD, FastORTPCA, RobustDecomposition, io
from fastortd.collection import blocks
from fastortd.datasets import make_collection
from fastortd.streaming import stream


def planted(shape=(3000, 40, 30), rank=4, share=0.1, noise=0.02, seed=0):
    return make_collection(shape, rank, share, replace=True, noise=noise, random_state=seed)


@pytest.fixture(scope="module")
def small():
    X, _, outliers = planted((900, 24, 10), 3)
    return X, outliers, FastORTPCA(n_seed=150, random_state=0).fit(X)


@pytest.fixture
def short_reads(monkeypatch):
    monkeypatch.setattr(stream, "_READ_BYTES", 2**18)
    monkeypatch.setattr(stream, "_BLOCK_BYTES", 2**16)


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("share", [0, 0.3])
@pytest.mark.parametrize("shape", [(2000, 40, 30), (4000, 200), (1500, 30, 12, 3)], ids=str)
def test_a_seed_finds_what_the_whole_solve_finds(shape, share, noise):
    X, clean, outliers = planted(shape, 4, share, noise)
    fit = FastORTPCA(random_state=0).fit(X)
    assert len(fit.seed_) < len(X) / 2
    assert fit.rank_ == 4
    assert_array_equal(fit.outliers_, outliers)
    assert_array_equal(fit.predict(X) == -1, outliers)
    assert error(fit.low_rank_[~outliers], clean[~outliers]) < max(0.5 * noise, 1e-12)
    assert_allclose(
        fit.sparse_, (X - fit.low_rank_) * outliers.reshape(-1, *[1] * (X.ndim - 1)), atol=1e-9
    )


def test_the_seed_follows_the_rank():
    low, high = (FastORTPCA(random_state=0).fit(planted((2500, 90, 14), r).X) for r in (3, 30))
    assert (low.rank_, high.rank_) == (3, 30)
    assert len(high.seed_) > 2 * len(low.seed_)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_small_cluster_that_the_seed_misses_is_taken_in(noise):
    main, cluster = planted(noise=noise), planted((25, 40, 30), 2, 0, noise, seed=1)
    X = np.concatenate([main.X, cluster.X])
    fixed, grown = (FastORTPCA(n_seed=size, random_state=0).fit(X) for size in (256, "auto"))
    assert (fixed.rank_, grown.rank_) == (4, 6)
    assert fixed.outliers_[-25:].all()
    assert FastORTPCA(clusters=False, random_state=0).fit(X).outliers_[-25:].all()
    assert_array_equal(grown.outliers_, np.r_[main.outliers, np.zeros(25, bool)])
    assert_array_equal(grown.predict(X) == -1, grown.outliers_)
    assert error(grown.low_rank_[-25:], cluster.clean) < max(noise, 1e-11)


def test_sorted_data_keeps_all_its_kinds():
    X = np.concatenate([planted((n, 40, 30), 2, 0, seed=n).X for n in (2000, 900, 40)])
    fit = FastORTPCA(random_state=0).fit(X)
    assert fit.rank_ == 6
    assert not fit.outliers_.any()


def test_blank_samples_do_not_count_towards_the_seed(rng):
    X, (few, _, outliers) = np.zeros((20_000, 16, 12)), planted((100, 16, 12), 3, 0.03)
    places = np.sort(rng.choice(len(X), 100, replace=False))
    X[places] = few
    assert FastORTPCA(random_state=0).fit(X).outliers_[places[outliers]].all()


def test_one_pattern_repeated_is_no_cluster(rng):
    X, clean, outliers = planted()
    outliers[:60] = True
    X[:60] = clean.std() * (
        rng.standard_normal((40, 30)) + 0.02 * rng.standard_normal((60, 40, 30))
    )
    fit = FastORTPCA(random_state=0).fit(X)
    assert fit.rank_ == 4
    assert_array_equal(fit.outliers_, outliers)


def test_real_images_get_a_rank_rule_and_nearly_the_same_ranking(rng):
    digits, photo = load_digits().images, load_sample_image("china.jpg").mean(axis=2) / 16
    corners = rng.integers(400, size=(100, 2))
    X = np.concatenate([digits, [photo[i : i + 8, j : j + 8] for i, j in corners]])
    truth = np.arange(len(X)) >= len(digits)
    whole, fast = ORTPCA().fit(X), FastORTPCA(n_seed=300, random_state=0).fit(X)
    assert roc_auc_score(truth, fast.scores_) > roc_auc_score(truth, whole.scores_) - 0.02
    with pytest.warns(UserWarning, match="whole input"):
        convex = FastORTPCA(lam=1.0, refine=False, n_seed=300, random_state=0).fit(X)
    assert 0 < convex.rank_ < 8
    assert_allclose(convex.low_rank_ + convex.sparse_, X, atol=1e-10)


def test_gaps_are_filled(rng):
    X, clean, outliers = planted((900, 24, 10), 3, noise=0.01)
    observed = rng.random(X.shape) > 0.15
    model = FastORTPCA(n_seed=200, random_state=0)
    fit, twin = clone(model).fit(np.where(observed, X, np.nan)), model.fit(X, mask=observed)
    assert_array_equal(fit.outliers_, outliers)
    assert error(fit.low_rank_[~outliers], clean[~outliers]) < 0.01
    assert not fit.sparse_[~observed].any()
    assert_allclose(twin.low_rank_, fit.low_rank_)


@pytest.mark.usefixtures("short_reads")
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("kind", ["npy", "h5", "zarr"])
def test_files_give_what_memory_gives(small, tmp_path, kind, axis):
    X, _, expected = small
    X = np.ascontiguousarray(np.moveaxis(X, 0, axis))
    with h5py.File(tmp_path / "X.h5", "w") as file:
        np.save(tmp_path / "X.npy", X)
        stored = {
            "npy": lambda: np.load(tmp_path / "X.npy", mmap_mode="r"),
            "h5": lambda: file.create_dataset("X", data=X, chunks=True),
            "zarr": lambda: zarr.create_array(tmp_path / "X.zarr", data=X),
        }[kind]()
        fit = clone(expected).set_params(sample_axis=axis).fit(stored)
        assert_allclose(fit.scores_, expected.scores_, rtol=1e-7)
        assert_allclose(fit.transform(stored), expected.transform(small[0]), atol=1e-9)
        fit.save(tmp_path / f"L.{kind}", tmp_path / f"E.{kind}")
        with pytest.raises(ValueError, match="holds the input"):
            fit.save(tmp_path / f"X.{kind}", overwrite=True)
    for name, part in ("L", expected.low_rank_), ("E", expected.sparse_):
        assert_allclose(io.load(tmp_path / f"{name}.{kind}"), np.moveaxis(part, 0, axis), atol=1e-9)


@pytest.mark.parametrize(
    "key",
    [
        3,
        -1,
        np.s_[5:50:7],
        np.s_[::-40, 2],
        [7, 2, 7],
        np.s_[..., 4],
        np.s_[[1, 2], :, [3, 4]],
        np.s_[4:4],
        None,
    ],
    ids=str,
)
def test_results_on_demand_index_like_arrays(small, tmp_path, key):
    X, _, expected = small
    np.save(tmp_path / "X.npy", X)
    fit = clone(expected).fit(np.load(tmp_path / "X.npy", mmap_mode="r"))
    assert_allclose(fit.low_rank_[key], expected.low_rank_[key], atol=1e-9, strict=True)
    assert_allclose((X - fit.sparse_)[key], (X - expected.sparse_)[key], atol=1e-9)


@pytest.mark.usefixtures("short_reads")
def test_a_file_is_never_loaded_whole(tmp_path):
    with h5py.File(tmp_path / "X.h5", "w") as file:
        X = file.create_dataset("X", data=planted((8000, 24, 20), 3).X)
        model = FastORTPCA(n_seed=100, random_state=0)
        model.fit(X[:300]).save(tmp_path / "warm.npy")
        tracemalloc.start()
        model.fit(X).save(tmp_path / "L.npy")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < X.nbytes / 4


@pytest.mark.usefixtures("short_reads")
@pytest.mark.parametrize("suffix", ["npy", "h5", "zarr", "tif", "mat"])
def test_an_interrupted_write_leaves_the_earlier_file(small, tmp_path, monkeypatch, suffix):
    fit, target, original = small[2], tmp_path / f"L.{suffix}", blocks.low_rank
    fit.save(sparse=target)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        fit.save(target)

    def interrupted(model, scale, block):
        if block.indices[-1] > 600:
            raise KeyboardInterrupt
        return original(model, scale, block)

    with monkeypatch.context() as patch:
        patch.setattr(blocks, "low_rank", interrupted)
        with pytest.raises(KeyboardInterrupt):
            fit.save(target, tmp_path / f"E.{suffix}", overwrite=True)
    assert list(tmp_path.iterdir()) == [target]
    assert_allclose(io.load(target), fit.sparse_, atol=1e-9)
    fit.save(target, overwrite=True)
    assert_allclose(io.load(target), fit.low_rank_, atol=1e-9)


def test_saving_never_replaces_a_folder_of_other_things(small, tmp_path):
    (tmp_path / "notes.zarr").mkdir()
    zarr.create_group(tmp_path / "group.zarr")
    for name in "notes.zarr", "group.zarr":
        with pytest.raises(IsADirectoryError):
            small[2].save(tmp_path / name, overwrite=True)


def test_a_plain_view_of_a_memory_map_is_still_the_input(small, tmp_path):
    np.save(tmp_path / "X.npy", small[0])
    fit = clone(small[2]).fit(np.asarray(np.load(tmp_path / "X.npy", mmap_mode="r"))[5:])
    with pytest.raises(ValueError, match="holds the input"):
        fit.save(tmp_path / "X.npy", overwrite=True)


def test_a_pickle_scores_but_holds_no_data(small):
    X, _, fit = small
    assert fit.low_rank_.shape == X.shape
    twin = pickle.loads(stored := pickle.dumps(fit))
    assert len(stored) < X.nbytes / 10
    assert_array_equal(twin.score_samples(X), fit.score_samples(X))
    with pytest.raises(AttributeError, match="pickle leaves out"):
        twin.low_rank_  # noqa: B018


def test_a_second_fit_forgets_the_first(small):
    model = clone(small[2]).fit(small[0])
    assert len(model.low_rank_) == 900
    assert len(model.fit(small[0][:500]).low_rank_) == 500


def test_a_sample_too_large_to_square_is_an_outlier(small):
    X, outliers = small[0].astype(np.float32), small[1].copy()
    bad = np.setdiff1d(np.flatnonzero(~outliers), small[2].seed_)[0]
    X[bad], outliers[bad] = 3e38, True
    assert_array_equal(clone(small[2]).fit(X).outliers_, outliers)


@pytest.mark.usefixtures("short_reads")
def test_bad_samples_are_named_by_their_place_in_the_whole(small):
    X = small[0].copy()
    X[777, 2, 3] = np.inf
    with pytest.raises(ValueError, match=r"infinity, first at \(777, 2, 3\)"):
        clone(small[2]).fit(X)
    X[777] = np.nan
    with pytest.raises(ValueError, match="sample 777"):
        clone(small[2]).fit(X)


@pytest.mark.parametrize(("name", "value"), [("n_seed", 0), ("n_seed", 0.1), ("random_state", "x")])
def test_bad_options(small, name, value):
    with pytest.raises(ValueError, match=name):
        FastORTPCA(**{name: value}).fit(small[0])


@pytest.mark.parametrize(
    ("model", "route"), [(ORTPCA, "FastORTPCA"), (ORTRD, "Tiled"), (RobustDecomposition, "Tiled")]
)
def test_a_fit_that_cannot_fit_in_memory_is_refused(model, route):
    with pytest.raises(MemoryError, match=rf"needs about \d+\.\d GB.*{route}"):
        model().fit(np.broadcast_to(1.0, (20_000, 20_000, 20_000)))
