"""How far the main solves are from this machine's limits."""

import tracemalloc
from collections import Counter
from contextlib import ExitStack
from unittest import mock

import numpy as np
from sklearn.base import clone

from fastortd import ORTPCA, ORTRD, RobustDecomposition
from fastortd.datasets import make_collection, make_ring_problem
from fastortd.kernels import pursuit, thresholding

from .common import header, main, row, timed
from .features import best
from .suite import baselines


def _products(stack, sizes):
    """Real operations, given those for each entry of each matrix."""
    return stack[0].size * np.sum(sizes) * (4 if np.iscomplexobj(stack) else 1)


def _gram(stack, pending, widths, *_):
    return _products(stack, widths[pending])


def _eigen(stack, pending, widths, _, grams, *rest):
    width, rank = widths[pending], np.maximum(rest[-1][pending], 0)
    sizes = (4 / 3 * width + 2 * rank) * width**2 / stack[0].size
    return _products(stack, sizes + width * (grams.size == 0))


def _reweight(stack, pending, widths, _, __, ranks, *rest):
    width, rank, is_single = widths[pending], ranks[pending], rest[-2].real.itemsize == 4
    whole = 2 * width + rank * width**2 / stack[0].size
    return _products(stack, np.minimum(4 * rank, whole)) / (1 + is_single)  # At twice the rate.


_DENSE = {
    (thresholding, "_partial_grams"): _gram,
    (thresholding, "_decompose"): _eigen,
    (thresholding, "_reweight"): _reweight,
    (pursuit, "split"): lambda X, _, __, ranks, *rest: _products(X, 4 * ranks),
    (pursuit, "propose"): lambda X, _, __, ranks, *rest: _products(X, 2 * ranks),
}


def _dense_work(model, X):
    """The time of a fit, the time in its dense kernels, and their operations."""
    totals = Counter()

    def counted(kernel, operations):
        def launch(*arguments):
            totals["seconds"] += timed(kernel, *arguments)[1]
            totals["operations"] += operations(*arguments)

        return launch

    with ExitStack() as stack:
        for (module, name), operations in _DENSE.items():
            stack.enter_context(
                mock.patch.object(module, name, counted(getattr(module, name), operations))
            )
        return timed(model.fit, X)[1], totals["seconds"], totals["operations"]


def _peak(model, X):
    tracemalloc.start()
    clone(model).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _collection(shape):
    X = make_collection(shape, 8, 0.2, replace=True, noise=0.05, random_state=0).X
    return ORTPCA(refine=False), X


def _ring(shape):
    data = make_ring_problem(shape, 3, (0, 2), 0.02, noise=0.05, random_state=0)
    return ORTRD(*baselines.ortrd_penalties(data.X, data.noise), refine=False), data.X


def _salted(shape):
    X, rng = make_collection(shape, 8, 0, noise=0.02, random_state=0).X, np.random.default_rng(0)
    return RobustDecomposition("tubal"), np.where(rng.random(shape) < 0.1, X.max(), X)


def solves(*_):
    """The share and the rate of dense algebra, more cores, and ten times the first axis."""
    A = np.ones((2000, 2000))
    gemm = 2 * len(A) ** 3 / best(np.matmul, A, A)
    print(f"GEMM runs at {gemm / 1e9:.0f} GFLOPS in double precision on all cores.\n")
    header(
        "solve",
        "shape",
        "time",
        "dense share",
        "of GEMM's rate",
        "all cores",
        "time at 10x",
        "memory at 10x",
    )
    for name, make, shape in (
        ("OR-TPCA", _collection, (200, 90, 70)),
        ("ORTRD", _ring, (60, 70, 50)),
        ("ORTRD", _ring, (16, 20, 18, 19)),
        ("TRPCA", _salted, (100, 80, 20)),
    ):
        model, X = make(shape)
        alone, _ = best(clone(model).set_params(n_jobs=1).fit, X), model.fit(X)
        seconds, dense, operations = min(_dense_work(model, X) for _ in range(3))
        large = make((10 * shape[0], *shape[1:]))
        growth = timed(large[0].fit, large[1])[1] / seconds, _peak(*large) / _peak(model, X)
        shares = f"{dense / seconds:.0%}", f"{operations / dense / gemm:.0%}"
        row(
            name,
            shape,
            f"{seconds:.2f} s",
            *shares,
            *(f"{r:.1f}x" for r in (alone / seconds, *growth)),
        )


if __name__ == "__main__":
    main(__doc__, [solves])
