"""Every feature beside its peer or plain NumPy, on shapes that nothing was tuned to."""

import subprocess
import sys
import tempfile
import timeit
import warnings
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import tensorly
from tensorly.decomposition import robust_pca, tensor_ring_als

from fastortd import ORTPCA, ORTRD, FastORTPCA, RobustDecomposition, Tiled, compat, ring, tubal
from fastortd.datasets import make_collection, make_ring_problem
from fastortd.family import LOW_RANK, OUTLIERS

from .common import error, header, main, row, timed
from .suite import baselines as plain

RNG = np.random.default_rng(8)
THIRD_ORDER = {
    "16^3": ((16, 16, 16), "f8", "C"),
    "tall": ((900, 30, 20), "f8", "C"),
    "wide": ((24, 1500, 18), "f8", "C"),
    "n3 = 3": ((350, 280, 3), "f8", "C"),
    "n3 = 97": ((70, 90, 97), "f8", "C"),
    "float32": ((120, 110, 64), "f4", "C"),
    "Fortran": ((120, 110, 64), "f8", "F"),
}
RINGS = {
    "16^3": ((16, 16, 16), "f8", "C"),
    "order 3": ((150, 40, 110), "f8", "C"),
    "order 4": ((26, 19, 31, 22), "f8", "C"),
    "order 5": ((11, 13, 9, 14, 12), "f8", "C"),
    "order 6": ((7, 8, 6, 9, 7, 8), "f8", "C"),
    "float32": ((150, 40, 110), "f4", "C"),
    "Fortran": ((150, 40, 110), "f8", "F"),
}


def best(call, *arguments):
    """The least time of three or more calls after a warm-up, or of one if that is slow."""
    call(*arguments)
    first = timed(call, *arguments)[1]
    repeats = 0 if first > 1.5 else int(np.clip(0.1 / first, 2, 200))
    return min([first, *timeit.repeat(lambda: call(*arguments), number=1, repeat=repeats)])


def _spectrum(A):
    return np.fft.rfft(A).transpose(2, 0, 1)


def _tensor(spectrum, length):
    return np.fft.irfft(spectrum.transpose(1, 2, 0), length)


def _tubal_pairs(A):
    n3, tau = A.shape[2], 0.7 * tubal.spectral_norm(A)
    B, U = RNG.standard_normal((A.shape[1], 20, n3)).astype(A.dtype), A[:, :5].copy()

    def project():
        Q = np.linalg.qr(_spectrum(U))[0]
        return _tensor(Q @ (Q.conj().mT @ _spectrum(A)), n3)

    def t_svd():
        left, values, right = np.linalg.svd(_spectrum(A), full_matrices=False)
        S = values[:, :, None] * np.eye(values.shape[1], dtype=A.dtype)
        return [_tensor(factor, n3) for factor in (left, S, right.conj().mT)]

    return {
        "t_product": ((A, B), lambda: _tensor(_spectrum(A) @ _spectrum(B), n3)),
        "transpose": ((A,), lambda: np.roll(A.swapaxes(0, 1)[:, :, ::-1], 1, axis=2)),
        "t_svd": ((A,), t_svd),
        "tubal_rank": ((A,), lambda: np.linalg.matrix_rank(_spectrum(A)).max()),
        "nuclear_norm": ((A,), lambda: np.linalg.svdvals(_spectrum(A)).sum()),
        "spectral_norm": ((A,), lambda: np.linalg.svdvals(_spectrum(A)).max()),
        "svt": ((A, tau), lambda: plain.tubal_svt(A, tau)),
        "shrink_lateral": ((A, 9.0), lambda: plain.shrink(A, (0, 2), 9.0)),
        "project": ((A, U), project),
    }


def _ring_pairs(A):
    order, matrix = A.ndim, np.ascontiguousarray(ring.unfold(A, 2))
    cores = [RNG.standard_normal((4, size, 4)).astype(A.dtype) for size in A.shape]
    distinct, first = range(order if order % 2 else order // 2), (2 + (order + 1) // 2) % order
    return {
        "unfold": ((A, 2), lambda: plain.unfold(A, 2)),
        "fold": ((matrix, 2, A.shape), lambda: plain.fold(matrix, first, A.shape).copy()),
        "nuclear_norm": ((A,), lambda: [np.linalg.svdvals(plain.unfold(A, k)) for k in distinct]),
        "shrink_fibres": ((A, 3.0, [1]), lambda: plain.shrink(A, 1, 3.0)),
        "group_norm": ((A, 1.0, [1]), lambda: np.linalg.norm(A, axis=1).sum()),
        "cores_to_tensor": ((cores,), lambda: tensorly.tr_to_tensor(cores)),
    }


def algebra(*_):
    """How many times faster each function is than plain NumPy (TensorLy for `cores_to_tensor`)."""
    for module, cases, pairs in (tubal, THIRD_ORDER, _tubal_pairs), (ring, RINGS, _ring_pairs):
        columns = [
            pairs(np.asarray(RNG.standard_normal(shape), dtype, order))
            for shape, dtype, order in cases.values()
        ]
        header(f"`{module.__name__}`", *cases)
        for name in columns[0]:
            calls = (column[name] for column in columns)
            ratios = (best(peer) / best(getattr(module, name), *given) for given, peer in calls)
            row(f"`{name}`", *(f"{ratio:.1f}" for ratio in ratios))
        print()


def _fit_row(name, X, default, convex, textbook):
    gaps = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
    solve, whole = best(convex.fit, X), best(default.fit, X)
    step = timed(textbook, 1)[1] if X.nbytes > 2**26 else best(textbook, 2) / 2
    variants = [X.astype("f4"), np.asfortranarray(X), gaps][: 1 if X.nbytes > 2**26 else 3]
    single, *others = (best(default.fit, variant) for variant in variants)
    times = (
        f"{whole:.3g} s",
        f"{whole / step:.1f}",
        f"{whole / solve:.1f}",
        f"{whole / single:.2f}x",
    )
    row(name, X.shape, *times, *([f"{other / whole:.1f}" for other in others] or ["", ""]))


_FIT_COLUMNS = "default fit", "NumPy iterations", "convex solves", "float32", "Fortran", "10 % gaps"


def collections(*_):
    """ORTPCA's default fit; the published solver takes over 100 NumPy iterations."""
    header("case", "shape", *_FIT_COLUMNS)
    for name, shape, rank in (
        ("tiny", (16, 16, 16), 2),
        ("many samples", (2500, 28, 28), 4),
        ("many rows", (45, 700, 30), 4),
        ("n3 = 3", (320, 260, 3), 12),
        ("n3 = 97", (140, 60, 97), 6),
        ("nearly full rank", (300, 50, 40), 38),
        ("order 4", (200, 48, 30, 3), 5),
    ):
        _collection_row(name, shape, rank)


def _collection_row(name, shape, rank):
    X = make_collection(shape, rank, 0.1, replace=True, noise=0.03, random_state=RNG).X
    X /= X.std()
    lam = ORTPCA().fit(X).lam_
    paper = X.reshape(*shape[:2], -1).swapaxes(0, 1).copy()
    textbook = partial(plain.ortpca_published, paper, lam)
    _fit_row(name, X, ORTPCA(), ORTPCA(lam, refine=False), textbook)


def rings(*_):
    """ORTRD's default fit; textbook ADMM takes about 100 NumPy iterations."""
    header("case", "shape", *_FIT_COLUMNS)
    cases = {name: (shape, 2) for name, (shape, *_) in list(RINGS.items())[:5]}
    cases |= {"n3 = 3": ((260, 300, 3), 2), "nearly full rank": ((60, 70, 50), 6)}
    for name, (shape, rank) in cases.items():
        _ring_row(name, shape, rank)


def huge(*_):
    """The same two tables on inputs that take several minutes."""
    header("case", "shape", *_FIT_COLUMNS)
    _collection_row("ORTPCA, 1 GB", (9000, 120, 116), 9)
    _ring_row("ORTRD, 100 MB", (330, 280, 140), 3)


def _ring_row(name, shape, rank):
    X, _, _, _, noise = make_ring_problem(shape, rank, (0, 1), 0.01, noise=0.02, random_state=RNG)
    lam, tau = plain.ortrd_penalties(X, noise)
    textbook = partial(plain.ortrd_textbook, X, lam, tau)
    _fit_row(name, X, ORTRD(), ORTRD(lam, tau, refine=False), textbook)


def new_samples(*_):
    """A fitted ORTPCA on new samples, beside NumPy's projection and the norm of its residual."""
    header("sample", "count", "`transform`", "vs NumPy", "`predict`", "vs NumPy")
    for shape, rank in ((16, 16), 2), ((64, 61), 6), ((200, 150), 10):
        fit = ORTPCA().fit(
            make_collection((100, *shape), rank, 0.1, noise=0.02, random_state=RNG).X
        )
        U = _spectrum(fit.components_)
        duals, vectors = U.conj().copy(), U.mT.copy()

        def transform(X, duals=duals):
            return _tensor(_spectrum(X) @ duals, X.shape[2]).reshape(len(X), -1)

        def predict(X, duals=duals, vectors=vectors):
            slices = _spectrum(X)
            return np.linalg.norm(slices - slices @ duals @ vectors, axis=(0, 2)) > 1

        for count in 1, 2000:
            X, cells = RNG.standard_normal((count, *shape)), []
            for ours, peer in (fit.transform, transform), (fit.predict, predict):
                seconds = best(ours, X)
                cells += [f"{1e3 * seconds:.3g} ms", f"{best(peer, X) / seconds:.1f}x"]
            row(shape, count, *cells)


def pairs(*_):
    """Each RobustDecomposition pair on (44, 38, 26, 6), beside textbook ADMM."""
    clean = make_ring_problem((44, 38, 26, 6), 2, (), noise=0.01, random_state=RNG).X
    runs = {"matrix": [(0, 1)], "tucker": [(k, 1) for k in range(4)]}
    runs |= {"train": [(0, k) for k in (1, 2, 3)], "ring": [(0, 2), (1, 2)] * 2}
    header("low_rank", *OUTLIERS)
    for norm in LOW_RANK:
        tensor, cells = clean.reshape(44, 38, -1) if norm == "tubal" else clean, []
        order = tensor.ndim
        matrices = [plain.unfolding_svt(*run) for run in runs.get(norm, [])] or [plain.tubal_svt]
        for kind, axes in zip(OUTLIERS, ((), (order - 1,), tuple(range(1, order))), strict=True):
            places = [1 if k in axes else size for k, size in enumerate(tensor.shape)]
            X = tensor + (RNG.random(places) < 0.07) * 5 * RNG.standard_normal(tensor.shape)
            X /= np.abs(X).max()
            model = RobustDecomposition(norm, kind, modes=[-1])
            ours, weight = best(model.fit, X), np.ravel(model.outlier_weight_)[-1]
            peer = timed(plain.family_textbook, X, matrices, [(axes, weight)])[1]
            cells.append(f"{peer / ours:.0f}x ({ours:.2f} s)")
        row(norm, *cells)


def interfaces(*_):
    """The other ways in, each beside its peer or the direct call."""
    header("feature", "time", "beside", "its time")

    def compare(name, ours, peer_name, peer):
        row(name, f"{best(ours):.3g} s", peer_name, f"{best(peer):.3g} s")

    for shape, dtype in (
        ((16,) * 3, "f8"),
        ((3000, 60), "f8"),
        ((50, 45, 40), "f4"),
        ((9,) * 5, "f8"),
    ):
        X = make_ring_problem(shape, 2, (0,), noise=0.02, random_state=RNG).X.astype(dtype)
        ours, peer = (partial(f, X, reg_E=0.1, verbose=0) for f in (compat.robust_pca, robust_pca))
        compare(f"`compat`, {shape} {X.dtype}", ours, "TensorLy", peer)

    fit = ORTRD().fit(make_ring_problem((24, 20, 22, 18), 3, noise=0.01, random_state=RNG).X)
    als = partial(tensor_ring_als, fit.low_rank_, 3, ls_solve="normal_eq", random_state=0)
    errors = [
        error(ring.cores_to_tensor(list(c)), fit.low_rank_) for c in (fit.to_tensor_ring(3), als())
    ]
    compare(
        f"`to_tensor_ring(3)`, error {errors[0]:.0e}",
        lambda: fit.to_tensor_ring(3),
        f"TensorLy's ALS, error {errors[1]:.0e}",
        als,
    )

    X = make_collection((7000, 72, 80), 7, 0.1, replace=True, noise=0.02, random_state=RNG).X
    cube = make_ring_problem((200, 180, 60), 3, (0,), 0.01, noise=0.02, random_state=RNG).X
    fast, tiled = FastORTPCA(random_state=0), Tiled(tile=(100, 90, None))
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "X.npy"), X)
        np.save(Path(folder, "cube.npy"), cube)
        mapped, lazy = (
            np.load(Path(folder, "X.npy"), mmap_mode="r"),
            da.from_array(X, (500, -1, -1)),
        )
        for name, source in ("a memory map", mapped), ("Dask's threads", lazy):
            compare(
                f"`FastORTPCA` on {name}",
                partial(fast.fit, source),
                "in memory",
                partial(fast.fit, X),
            )
        compare("`Tiled`, 4 tiles", partial(tiled.fit, cube), "`ORTRD`", partial(ORTRD().fit, cube))
        compare(
            "`Tiled` on Dask's threads",
            lambda: tiled.fit(da.from_array(cube)).low_rank_.compute(),
            "in memory",
            partial(tiled.fit, cube),
        )
        command = [sys.executable, "-m", "fastortd", "cube.npy", "-q", "--overwrite"]
        run = partial(subprocess.check_output, command, cwd=folder)
        compare("the command", run, "`ORTRD`", partial(ORTRD().fit, cube))


if __name__ == "__main__":
    warnings.simplefilter("once")
    main(__doc__, [algebra, collections, rings, huge, new_samples, pairs, interfaces])
