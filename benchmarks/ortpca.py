"""OR-TPCA: speed, the paper's table, and detection on real collections."""

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits, load_sample_images
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor

from fastortd import ORTPCA, tubal
from fastortd.datasets import make_collection

from .common import error, geomean, header, main, row, time_ours, time_peer, timed, unit
from .suite import baselines


def speed(data, _):
    """The convex solve to a gap of 1e-4, beside Algorithm 1 as published and a hurried schedule."""
    noisy = {"replace": True, "noise": 0.04, "random_state": 0}
    cases = {
        "paper": (make_collection((60, 60, 60), random_state=0).X, "paper"),
        "paper, larger": (make_collection((100, 100, 100), random_state=0).X, "paper"),
        "wide": (make_collection((1200, 40, 30), 5, 0.15, **noisy).X, 0.2),
        "tall": (make_collection((50, 400, 21), 5, 0.15, **noisy).X, "paper"),
        "matrix": (make_collection((800, 200), 10, 0.15, **noisy).X, "auto"),
    }
    if data:
        cases["ORL faces"] = unit(data("orl_faces")), 0.2
        cases["Yale faces"] = unit(data("yale_faces")[2:4].reshape(-1, 96, 84)), "paper"
        cases["HYDICE"] = unit(data("hydice_urban")[:, :, ::2]), "paper"
    header("case", "shape", "time", "iterations", "vs published", "vs hurried", "default fit")
    ratios = []
    for name, (X, lam) in cases.items():
        fit, ours = time_ours(ORTPCA(lam, refine=False).fit, X)
        default = time_ours(ORTPCA().fit, X)[1]
        P = np.atleast_3d(X).swapaxes(0, 1).copy()
        L, published = time_peer(baselines.ortpca_published, P, fit.lam_)
        found = np.atleast_3d(fit.low_rank_).swapaxes(0, 1)
        reached, best = (baselines.ortpca_objective(P, A, fit.lam_) for A in (found, L))
        assert fit.converged_ and 1 - best / reached <= fit.gap_ + 1e-6
        ratios.append([published / ours, timed(baselines.ortpca_hurried, P, fit.lam_)[1] / ours])
        row(
            name,
            X.shape,
            f"{ours:.3f} s",
            fit.n_iter_,
            *(f"{x:.0f}x" for x in ratios[-1]),
            f"{default:.3f} s",
        )
    row("geometric mean", "", "", "", *(f"{geomean(x):.0f}x" for x in np.transpose(ratios)), "")


def table(*_):
    """Zhou and Feng's exact-recovery table: n x n x n, tubal rank 0.15 n, 0.4 n outliers."""
    cases = [(n, "N(0, 1)", {}) for n in (60, 100, 200)]
    cases += [
        (80, "N(0, 0.01)", {"outlier_scale": 0.1}),
        (80, "N(0, 100)", {"outlier_scale": 10}),
        (80, "+-1", {"distribution": "sign"}),
    ]
    header(
        "n",
        "outliers",
        "lam",
        "rank found / true",
        "mislabelled",
        "projector error",
        "inlier error",
    )
    for n, name, options in cases:
        X, clean, outliers = make_collection((n, n, n), **options, random_state=0)
        rank = round(0.15 * n)
        truth = _projector(tubal.t_svd(clean.swapaxes(0, 1), rank)[0])
        for lam in "paper", "auto":
            fit = ORTPCA(lam).fit(X)
            errors = (
                error(_projector(fit.components_), truth),
                error(fit.low_rank_[~outliers], clean[~outliers]),
            )
            row(
                n,
                name,
                lam,
                f"{fit.rank_} / {rank}",
                np.sum(fit.outliers_ != outliers),
                *(f"{x:.0e}" for x in errors),
            )


def collections(data):
    """Real collections by name, each with its true labels."""
    rng, digits = np.random.default_rng(0), load_digits()
    orl, yale, dorrit = data("orl_faces"), data("yale_faces")[:, :, ::2, ::2], data("dorrit_eem")
    saturated = np.isin(range(len(dorrit)), (1, 2, 4))
    jasper, hydice = (_patches(unit(data(name))) for name in ("jasper_ridge", "hydice_urban"))
    cases = {
        "ORL faces + photographs": (orl, _photographs(rng, 60, orl.shape[1:])),
        "Yale faces + photographs": (np.vstack(yale[5:8]), _photographs(rng, 40, yale.shape[2:])),
        "all Yale faces + photographs": (
            np.vstack(yale),
            _photographs(np.random.default_rng(1), 100, yale.shape[2:]),
        ),
        "one Yale person + others": (yale[9], yale[range(9), rng.integers(64, size=9)]),
        "Dorrit spectra, 3 saturated": (dorrit[~saturated], dorrit[saturated]),
        "Jasper patches + HYDICE patches": (jasper, rng.permutation(hydice)[:25]),
    }
    for digit in 0, 2, 7:
        own = digits.target == digit
        cases[f"digit {digit} + others"] = (
            digits.images[own],
            rng.permutation(digits.images[~own])[:20],
        )
    return {
        name: (np.concatenate(parts), np.repeat([False, True], list(map(len, parts))))
        for name, parts in cases.items()
    }


def detection(data, _):
    """AUC of the default scores beside two general-purpose detectors, and what is flagged."""
    header(
        "collection", "fastortd", "isolation forest", "LOF", "outliers flagged", "inliers flagged"
    )
    areas = []
    for name, (X, truth) in collections(data).items():
        flat, fit = X.reshape(len(X), -1), ORTPCA().fit(X)
        forest = -IsolationForest(random_state=0).fit(flat).score_samples(flat)
        factors = -LocalOutlierFactor().fit(flat).negative_outlier_factor_
        areas.append([roc_auc_score(truth, scores) for scores in (fit.scores_, forest, factors)])
        counts = (f"{fit.outliers_[part].sum()} / {part.sum()}" for part in (truth, ~truth))
        row(name, *(f"{x:.3f}" for x in areas[-1]), *counts)
    row("mean", *(f"{x:.3f}" for x in np.mean(areas, axis=0)), "", "")


def _projector(U):
    return tubal.t_product(U, tubal.transpose(U))


def _patches(cube):
    return cube[:80, :100, :175:5].reshape(16, 5, 20, 5, 35).swapaxes(1, 2).reshape(-1, 25, 35)


def _photographs(rng, count, shape):
    photos = [photo.mean(axis=2) for photo in load_sample_images().images]
    crops = (
        photos[p][y : y + 160, x : x + 160]
        for p, y, x in rng.integers([2, 250, 450], size=(count, 3))
    )
    return np.stack([np.asarray(Image.fromarray(crop).resize(shape[::-1])) for crop in crops])


if __name__ == "__main__":
    main(__doc__, [speed, table, detection])
