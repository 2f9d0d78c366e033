import os
import signal
from unittest import mock

import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_info

from fastortd import ORTRD, FastORTPCA, RobustDecomposition, Tiled
from fastortd.datasets import make_collection, make_ring_problem
from fastortd.kernels.runtime import worker_count
from fastortd.streaming.sources import Source
from fastortd.streaming.stream import Stream

X = make_collection((1200, 24, 10), 3, 0.1, replace=True, noise=0.02, random_state=0).X
RING = make_ring_problem((48, 40, 20), 2, (2,), 0.01, noise=0.02, random_state=0).X
FAST = FastORTPCA(n_seed=150, random_state=0)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize(("axis", "chunks"), [(0, (250, 24, 10)), (1, (12, 500, 5))])
def test_fast_ortpca_stays_lazy_and_matches(client, axis, chunks):
    data = np.moveaxis(X, 0, axis)
    model, lazy = clone(FAST).set_params(sample_axis=axis), da.from_array(data, chunks).persist()
    expected, fit = clone(model).fit(data), model.fit(lazy)
    assert_allclose(fit.scores_, expected.scores_, rtol=1e-7)
    for found, wanted in (
        (fit.low_rank_, expected.low_rank_),
        (fit.sparse_, expected.sparse_),
        (fit.predict(lazy), expected.predict(data)),
        (fit.inverse_transform(fit.transform(lazy)), expected.low_rank_),
    ):
        assert isinstance(found, da.Array)
        assert_allclose(found.compute(), wanted, atol=1e-9, strict=True)


def test_only_the_seed_and_the_scores_are_gathered(client):
    sizes, compute = [], da.Array.compute

    def counted(array):
        sizes.append(array.nbytes)
        return compute(array)

    with mock.patch.object(da.Array, "compute", counted):
        clone(FAST).fit(da.from_array(X, (250, 24, 10)))
    assert sizes == [X[:150].nbytes, 8 * len(X)]


def test_gaps_and_clusters_work_in_dask(client, rng, tmp_path):
    parts = (make_collection((n, 40, 30), 2, 0, noise=0.02, random_state=n).X for n in (1000, 30))
    data = np.concatenate(list(parts))
    mask = rng.random(data.shape) > 0.05
    expected = FastORTPCA(random_state=0).fit(data, mask=mask)
    fit = clone(expected).fit(
        da.from_zarr(zarr.create_array(tmp_path / "X.zarr", data=data)),
        mask=da.from_array(mask, 200),
    )
    assert fit.rank_ == expected.rank_ == 4
    assert_array_equal(fit.outliers_, expected.outliers_)


@pytest.mark.parametrize("model", [ORTRD(), RobustDecomposition("tubal")], ids=str)
def test_tiles_match(client, tmp_path, model):
    tiled, lazy = Tiled(model, tile=(24, 20, None)), da.from_array(RING, 17)
    expected, fit = clone(tiled).fit(RING), clone(tiled).fit(lazy)
    assert isinstance(fit.low_rank_, da.Array)
    assert_allclose(fit.low_rank_.compute(), expected.low_rank_, atol=1e-9)
    tiled.fit(lazy, sparse=tmp_path / "E.zarr")
    assert_allclose(zarr.open_array(tmp_path / "E.zarr")[:], expected.sparse_, atol=1e-9)
    assert_array_equal(tiled.findings()["index"], expected.findings()["index"])


def test_workers_write_zarr_and_never_the_input(client, tmp_path):
    zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(100, 24, 10))
    fit, expected = clone(FAST).fit(da.from_zarr(tmp_path / "X.zarr")), clone(FAST).fit(X)
    fit.save(tmp_path / "L.zarr")
    fit.save(tmp_path / "L.npy")
    assert_allclose(zarr.open_array(tmp_path / "L.zarr")[:], expected.low_rank_, atol=1e-9)
    assert_allclose(np.load(tmp_path / "L.npy"), expected.low_rank_, atol=1e-9)
    with pytest.raises(ValueError, match="holds the input"):
        fit.save(tmp_path / "X.zarr", overwrite=True)


@pytest.mark.parametrize("scheduler", ["cluster", "threads"])
def test_each_task_takes_one_thread(client, scheduler):
    def count_threads(block):
        blas = max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return np.full(len(block.X), max(worker_count(), blas))

    counts = Stream(Source(da.from_array(X, -1), None, 2), 0).map(count_threads, (), int)
    assert counts.compute(scheduler=client if scheduler == "cluster" else scheduler).max() == 1


def test_a_run_survives_the_loss_of_a_worker(client, tmp_path):
    def die_once(block, block_id=None, marker=tmp_path / "died"):
        if block_id[0] == 3 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    before = set(client.run(os.getpid).values())
    fit = clone(FAST).fit(da.from_array(X, (200, 24, 10)).map_blocks(die_once, meta=X[:0]))
    assert_allclose(fit.low_rank_.compute(), clone(FAST).fit(X).low_rank_, atol=1e-9)
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == 1
