"""The drop-in for TensorLy, and the family of models."""

import numpy as np
from pyrpca import rpca_pcp_ialm
from sklearn.datasets import load_sample_image
from tensorly.datasets import load_indian_pines
from tensorly.decomposition import robust_pca

from fastortd import ORTRD, RobustDecomposition, compat, tubal

from .common import error, header, main, row, time_ours, time_peer, timed, unit
from .suite import baselines

NAMED = {
    "RPCA": ("matrix", "entries"),
    "Outlier Pursuit": ("matrix", "slices"),
    "TRPCA": ("tubal", "entries"),
    "tube outliers": ("tubal", "fibres"),
    "OR-TPCA": ("tubal", "slices"),
    "HoRPCA": ("tucker", "entries"),
    "Hu and Work": ("tucker", "fibres"),
    "TT-RPCA": ("train", "entries"),
    "RTRC": ("ring", "entries"),
    "ORTRD, convex": ("ring", "fibres"),
}


def _salted(X, share, rng):
    return np.where(rng.random(X.shape) < share, rng.integers(2, size=X.shape), X)


def dropin(data, _):
    """compat.robust_pca beside TensorLy's."""
    parking = data("birmingham_parking")
    cases = {
        "faces": (unit(data("orl_faces")), {"reg_E": 0.05, "learning_rate": 1.2}),
        "cube": (unit(load_indian_pines().tensor[:, :, ::5]), {"reg_E": 0.1}),
        "video": (
            unit(data("highway")[:40, ::2, ::2]),
            {"reg_E": 0.04, "learning_rate": 1.6, "n_iter_max": 20},
        ),
        "masked": (
            np.nan_to_num(parking),
            {"mask": ~np.isnan(parking), "reg_E": 0.2, "n_iter_max": 300},
        ),
    }
    header("case", "shape", "time", "vs TensorLy", "relative difference")
    for name, (X, options) in cases.items():

        def run(solver, X=X, options=options, **more):
            return solver(X, **options | more, verbose=0)[0]

        D, ours = time_ours(run, compat.robust_pca)
        expected, theirs = time_peer(
            lambda *limit, run=run: run(
                robust_pca, **dict(zip(["n_iter_max"], limit, strict=False))
            )
        )
        row(name, X.shape, f"{ours:.2f} s", f"{theirs / ours:.0f}x", f"{error(D, expected):.0e}")


def speed(data, _):
    """TRPCA beside its published ADMM, and RPCA beside pyrpca, with 10 % salt and pepper."""
    rng, video = np.random.default_rng(0), data("highway").mean(axis=3) / 255
    cases = {
        "TRPCA, colour image": ("tubal", load_sample_image("flower.jpg")[60:360, 120:520] / 255),
        "TRPCA, video": ("tubal", video[:40].transpose(1, 2, 0)),
        "RPCA, video": ("matrix", video.reshape(len(video), -1)),
        "RPCA, planted": (
            "matrix",
            unit(rng.standard_normal((800, 20)) @ rng.standard_normal((20, 600))),
        ),
    }
    header("case", "shape", "tol", "time", "iterations", "vs peer", "objective over the peer's")
    for name, (norm, clean) in cases.items():
        X = _salted(clean, 0.1, rng)
        tols = (1e-4, 1e-8) if name == "RPCA, planted" else (1e-4,)  # There pyrpca is exact.
        fits = {tol: time_ours(RobustDecomposition(norm, tol=tol).fit, X) for tol in tols}
        lam = fits[1e-4][0].outlier_weight_
        if norm == "tubal":
            L, theirs = time_peer(
                lambda *limit, X=X, lam=lam: baselines.ortpca_published(X, lam, *limit, groups=())
            )
        else:
            (L, _), theirs = timed(lambda X=X, lam=lam: rpca_pcp_ialm(X, lam, verbose=False))
        for tol, (fit, ours) in fits.items():
            reached, peer = (
                tubal.nuclear_norm(A) + lam * np.abs(X - A).sum() for A in (fit.low_rank_, L)
            )
            row(
                name,
                X.shape,
                tol,
                f"{ours:.2f} s",
                fit.n_iter_,
                f"{theirs / ours:.1f}x",
                f"{reached / peer - 1:+.0e}",
            )


def corruptions(data, _):
    """Relative error of every named method with its defaults, on 48 x 48 x 40 of Jasper Ridge."""
    clean, rng = unit(data("jasper_ridge")[:48, :48, ::5]), np.random.default_rng(0)
    junk, frames = rng.random(clean.shape), np.arange(40) % 13 == 5
    cases = {
        "stripes": np.where(rng.random((48, 40)) < 0.05, junk, clean),
        "dead pixels": np.where(rng.random((48, 48, 1)) < 0.05, 0, clean),
        "bad frames": np.where(frames, junk, clean),
        "salt and pepper": _salted(clean, 0.1, rng),
    }
    models = {name: RobustDecomposition(*pair, sample_axis=2) for name, pair in NAMED.items()}
    header("method", *cases)
    row("no cleaning", *(f"{error(X, clean):.3f}" for X in cases.values()))
    for name, model in (models | {"`ORTRD()`": ORTRD()}).items():
        row(name, *(f"{error(model.fit(X).low_rank_, clean):.3f}" for X in cases.values()))


if __name__ == "__main__":
    main(__doc__, [dropin, speed, corruptions])
