import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive import error
from numpy.testing import assert_allclose, assert_array_equal

from fastortd import ORTPCA, ORTRD, RobustDecomposition, Tiled, io
from fastortd.datasets import make_ring_problem
from fastortd.streaming.tiles import Grid, cell_shape

TILE = 32, 32, None


@pytest.fixture(scope="module")
def data():
    return make_ring_problem((60, 64, 30), 2, (2,), 0.01, noise=0.02, random_state=0)


@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), min_size=1, max_size=3),
    st.floats(0, 0.99),
)
def test_weights_sum_to_one_and_neighbours_are_complete(sizes, overlap):
    shape, largest = zip(*((n, min(max(most, n // 4), n)) for n, most in sizes), strict=True)
    grid, total = Grid(shape, largest, overlap), np.zeros(shape)
    for place in grid.places:
        total[grid.tile(place)] += grid.fade(place, np.ones(total[grid.tile(place)].shape))
        covered = np.zeros(shape)
        for other in grid.neighbours(place):
            covered[grid.tile(other)] += grid.fade(other, np.ones(total[grid.tile(other)].shape))
        assert_allclose(covered[grid.cell(place)], 1)
    assert_allclose(total, 1)


def test_automatic_tiles_cut_the_long_axes():
    assert cell_shape((1000, 1000, 30), 2**21) == (250, 250, 30)
    assert cell_shape((10, 20, 30), 2**21) == (10, 20, 30)


def test_tiles_come_close_to_the_whole_solve(data):
    whole, tiled = ORTRD().fit(data.X), Tiled(tile=TILE).fit(data.X)
    assert len(tiled.reports_) == 4
    assert error(tiled.low_rank_, data.clean) < 2 * error(whole.low_rank_, data.clean)
    found = tiled.findings()
    fibres = found["index"][found["index"][:, 2] == -1]
    assert sorted(map(tuple, fibres[:, :2])) == list(map(tuple, np.argwhere(data.outliers[2])))


def test_overlap_hides_the_seams():
    rows = np.linspace(0, 1, 64)
    X = np.einsum("i,j,k", 1 + 4 * rows, 1 + rows[:20], 1 + rows[:10])

    def worst_jump(overlap):  # Shrinkage biases each tile by a different amount.
        model = RobustDecomposition("matrix", noise=0.5, outlier_weight=1e3)
        bias = Tiled(model, tile=(32, None, None), overlap=overlap).fit(X).low_rank_ - X
        return np.abs(np.diff(bias, axis=0)).max()

    assert worst_jump(0.25) < 0.3 * worst_jump(0)


@pytest.mark.parametrize("suffix", ["npy", "h5", "zarr"])
def test_from_disk_to_disk(data, tmp_path, rng, suffix):
    model, mask = Tiled(RobustDecomposition("tubal"), tile=TILE), rng.random(data.X.shape) > 0.1
    expected = model.fit(data.X, mask=mask).low_rank_, model.sparse_
    paths = {name: tmp_path / f"{name}.{suffix}" for name in ("low_rank", "sparse")}
    with h5py.File(tmp_path / "X.h5", "w") as file:
        file["X"], file["mask"] = data.X, mask
        model.fit(file["X"], mask=file["mask"], **paths)
    assert not hasattr(model, "low_rank_")
    for path, part in zip(paths.values(), expected, strict=True):
        assert_allclose(io.load(path), part, atol=1e-10)


def test_noise_by_row_follows_its_tile(data):
    noise = data.noise * np.where(np.arange(60) < 30, 1.0, 3.0)[:, None, None]
    reports = Tiled(ORTRD(noise=noise), tile=(30, None, None)).fit(data.X).reports_
    assert_allclose([report.noise for report in reports], [data.noise, 3 * data.noise])


def test_a_blank_tile_is_nan_with_one_warning(data):
    X = data.X.copy()
    X[:40, :40] = np.nan
    with pytest.warns(UserWarning, match=r"3 of 4 tiles.*X\[0:32, 0:34, 0:30\]"):
        found = Tiled(RobustDecomposition("tubal"), tile=(32, 32, None)).fit(X).low_rank_
    assert_array_equal(np.isnan(found) & ~np.isnan(X), False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile": (8, 8)}, "3 sizes"),
        ({"tile": (8, 0, 8)}, "each size"),
        ({"overlap": 1}, "overlap"),
        ({"model": ORTPCA()}, "model must be"),
    ],
)
def test_bad_options(data, options, message):
    with pytest.raises(ValueError, match=message):
        Tiled(**options).fit(data.X)


@pytest.mark.filterwarnings("ignore:.*tiles gave warnings")
def test_a_gap_in_one_tile_is_no_bad_slice(data):
    X = data.X.copy()
    X[:36, 10] = np.nan
    assert "slice" not in Tiled(tile=TILE).fit(X).findings()["kind"]
