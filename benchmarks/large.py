"""The routes for large tensors. `disk` needs Linux, and 17 GB free in the temporary folder."""

import multiprocessing
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import scipy.fft
from sklearn.metrics import roc_auc_score

from fastortd import ORTPCA, ORTRD, FastORTPCA, RobustDecomposition, Tiled, tubal
from fastortd.datasets import corrupt_fibres, make_collection

from .common import error, header, main, row, time_ours, timed, unit
from .ortpca import collections


def passes(*_):
    """FastORTPCA in memory, in units of one `scipy.fft.rfft` over the data on all cores."""
    header("shape", "dtype", "seed", "time", "FFT passes", "mislabelled", "vs `ORTPCA`")
    for shape, dtype in ((11554, 96, 96), "f8"), ((11554, 96, 96), "f4"), ((200_000, 24, 17), "f8"):
        X, _, truth = make_collection(
            shape, shape[1] // 9, 0.1, replace=True, noise=0.02, random_state=0
        )
        X = X.astype(dtype)
        fft = min(timed(lambda X=X: scipy.fft.rfft(X, workers=-1))[1] for _ in range(3))
        fit, ours = time_ours(FastORTPCA(random_state=0).fit, X)
        whole, wrong = timed(ORTPCA().fit, X)[1], np.sum(fit.outliers_ != truth)
        times = f"{ours:.2f} s", f"{ours / fft:.1f}"
        row(shape, X.dtype, len(fit.seed_), *times, wrong, f"{whole / ours:.0f}x")


def agreement(data, _):
    """AUC on real collections: ORTPCA, and the range of FastORTPCA's over five seeds."""
    header("collection", "samples", "`ORTPCA`", "`FastORTPCA`", "with `n_seed=100`")
    for name, (X, truth) in collections(data).items():
        ranges = []
        for size in "auto", 100:
            fits = (FastORTPCA(n_seed=size, random_state=seed).fit(X) for seed in range(5))
            found = [roc_auc_score(truth, fit.scores_) for fit in fits]
            ranges.append(f"{min(found):.3f} to {max(found):.3f}")
        row(name, len(X), f"{roc_auc_score(truth, ORTPCA().fit(X).scores_):.3f}", *ranges)


def _write_collection(path, count):
    rng = np.random.default_rng(0)
    basis, truth = rng.standard_normal((10, 96, 96)) / 960**0.5, rng.random(count) < 0.1
    X = np.lib.format.open_memmap(path, "w+", float, (count, 96, 96))
    for start in range(0, count, 1000):
        bad = truth[start : start + 1000]
        block = tubal.t_product(rng.standard_normal((len(bad), 10, 96)), basis)
        noise = rng.standard_normal(block.shape, np.float32)
        block[bad] = 0
        X[start : start + 1000] = block + np.where(bad, 1, 0.02)[:, None, None] * noise
    X.flush()
    return truth


def _clean_file(source, target):
    """In a new process: the labels, both times, and the peak of its anonymous memory."""
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.002):
            status = Path("/proc/self/status").read_text()
            peak[0] = max(peak[0], int(status.partition("RssAnon:")[2].split()[0]) * 1024)

    threading.Thread(target=watch).start()
    X = np.load(source, mmap_mode="r")
    FastORTPCA().fit(X[:400]).low_rank_[:]  # Loads the kernels.
    model, fitting = timed(FastORTPCA(random_state=0).fit, X)
    _, writing = timed(model.save, target)
    done.set()
    return model.outliers_, fitting, writing, peak[0]


def disk(*_):
    """A .npy file of 96 x 96 samples, fitted from the page cache and cleaned to another."""
    header("samples", "file", "fit", "save", "total", "own memory", "mislabelled")
    for count in 11_000, 110_000:
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            source, target = Path(folder, "X.npy"), Path(folder, "clean.npy")
            truth = _write_collection(source, count)
            labels, *seconds, peak = pool.submit(_clean_file, source, target).result()
            times = (f"{part:.1f} s" for part in (*seconds, sum(seconds)))
            size = f"{source.stat().st_size / 1e9:.1f} GB"
            row(count, size, *times, f"{peak / 1e9:.2f} GB", np.sum(labels != truth))


def _seam(errors, tile):
    """The jumps in the error across the edges of the cells, over those of the rows nearby."""
    jumps = np.mean(np.diff(errors, axis=0) ** 2, axis=tuple(range(1, errors.ndim)))
    count = -(-len(errors) // tile)
    edges = np.isin(np.arange(1, len(errors)), len(errors) * np.arange(count) // count)
    nearby = np.roll(edges, 1) | np.roll(edges, -1)
    return float(np.sqrt(jumps[edges].mean() / jumps[nearby].mean()))


def tiles(data, _):
    """Error against the clean tensor, whole and in tiles, with 1 % bad fibres and 5 % noise."""
    header("tensor", "model", "tile", "whole", "tiled", "distance", "seam", "seam, no overlap")
    for name, clean, sides in (
        ("Jasper Ridge", data("jasper_ridge")[:, :, ::2], (50, 25)),
        ("highway video", data("highway")[:60].mean(axis=3).transpose(1, 2, 0), (60, 30)),
    ):
        clean = unit(clean)
        X, _, _, _, noise = corrupt_fibres(clean, (0, 1, 2), random_state=0)
        for label, model in (
            ("`ORTRD()`", ORTRD()),
            ("TRPCA", RobustDecomposition("tubal", noise=noise)),
        ):
            whole = model.fit(X).low_rank_
            for side in sides:
                tiled, butted = (
                    Tiled(model, tile=(side, side, None), overlap=share).fit(X).low_rank_
                    for share in (Tiled().overlap, 0)
                )
                errors = error(whole, clean), error(tiled, clean), error(tiled, whole)
                seams = (f"{_seam(found - whole, side):.2f}" for found in (tiled, butted))
                row(name, label, f"{side} x {side}", *(f"{e:.4f}" for e in errors), *seams)


if __name__ == "__main__":
    main(__doc__, [passes, agreement, disk, tiles])
