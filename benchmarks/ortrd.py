"""ORTRD: speed, the paper's findings, and the filling of gaps."""

import matplotlib.pyplot as plt
import numpy as np
from tensorly.decomposition import robust_pca

from fastortd import ORTRD
from fastortd.datasets import corrupt_fibres, make_ring_problem

from .common import error, geomean, header, main, row, time_ours, time_peer, unit
from .suite import baselines


def _real_tensors(data):
    return {
        "Jasper Ridge": unit(data("jasper_ridge")[:, :, ::3]),
        "highway video": unit(data("highway")[:50, ::2, ::2].transpose(1, 2, 3, 0)),
        "light field": unit(data("light_field")[25:89, 53:117]),
    }


def speed(data, _):
    """The convex solve to a gap of 1e-4 beside textbook ADMM, and the default fit beside both."""
    cases = {
        "paper": make_ring_problem(random_state=0),
        "order 5": make_ring_problem((12,) * 5, 2, (1, 3, 4), random_state=0),
    }
    for name, clean in (_real_tensors(data) if data else {}).items():
        cases[name] = corrupt_fibres(clean, (0, 1, clean.ndim - 1), random_state=0)
    header(
        "case",
        "shape",
        "time",
        "iterations",
        "vs textbook",
        "default fit",
        "error, convex",
        "error, default",
    )
    ratios = []
    for name, (X, clean, _, _, noise) in cases.items():
        lam, tau = baselines.ortrd_penalties(X, noise)
        fit, ours = time_ours(ORTRD(lam, tau, refine=False).fit, X)
        default, seconds = time_ours(ORTRD().fit, X)
        T, textbook = time_peer(baselines.ortrd_textbook, X, lam, tau)
        reached, theirs = (baselines.ortrd_objective(X, A, lam, tau) for A in (fit.low_rank_, T))
        assert fit.converged_ and 1 - theirs / reached <= fit.gap_ + 2e-6
        ratios.append(textbook / ours)
        errors = (f"{error(model.low_rank_, clean):.2g}" for model in (fit, default))
        row(
            name,
            X.shape,
            f"{ours:.2f} s",
            fit.n_iter_,
            f"{ratios[-1]:.0f}x",
            f"{seconds:.2f} s = {seconds / ours:.1f} solves",
            *errors,
        )
    row("geometric mean", "", "", "", f"{geomean(ratios):.0f}x", "", "", "")


def findings(data, pictures):
    """Qiu et al.'s Figures 2 and 3, and Table 1 on real data, with unsquared relative errors."""
    figure, axes = plt.subplots(2, 3, figsize=(13, 7), layout="constrained")
    header("squared error against", "fit", "correlation")
    ranks, shares = np.arange(2, 9), np.linspace(0.005, 0.035, 7)
    for axis, name, values, problems in (
        (axes[0, 0], "ring rank squared", ranks**2, [{"rank": int(rank)} for rank in ranks]),
        (
            axes[0, 1],
            "outlying fibres",
            16000 * shares,
            [{"outlier_share": share} for share in shares],
        ),
    ):
        for label, refine in ("convex", False), ("default", True):
            errors = [_squared_error(problem, refine) for problem in problems]
            row(name, label, f"{np.corrcoef(values, errors)[0, 1]:.3f}")
            axis.plot(values, errors, "o-", label=label)
        axis.set(xlabel=name, ylabel="squared error of T and S / noise variance")
        axis.legend()

    problem = make_ring_problem(random_state=0)
    fit = ORTRD().fit(problem.X)
    found = [int(np.sum(a & b)) for a, b in zip(fit.outliers_, problem.outliers, strict=True)]
    print(
        f"\nFlagged by mode: {[int(a.sum()) for a in fit.outliers_]}, of which corrupted: {found}\n"
    )
    for axis, k in zip(axes[1], (0, 1, 2), strict=True):
        axis.plot(np.linalg.norm(fit.latent(k), axis=k).ravel()[:1500], label="found")
        axis.plot(
            np.flatnonzero(problem.outliers[k].flat[:1500]),
            -0.2 * np.ones(problem.outliers[k].flat[:1500].sum()),
            "k|",
            label="planted",
        )
        axis.set(xlabel=f"mode-{k} fibre (the first 1500)", ylabel=f"norm in S_{k}", ylim=(-0.5, 7))
    axes[1, 1].legend()

    header("corrupted modes", 1, 2, 3, 4)
    for name, clean in _real_tensors(data).items():
        counts = range(1, clean.ndim + 1)
        errors = [
            error(ORTRD().fit(corrupt_fibres(clean, range(k), random_state=0).X).low_rank_, clean)
            for k in counts
        ]
        row(name, *(f"{x:.4f}" for x in errors), *[""] * (4 - clean.ndim))
        axes[0, 2].plot(counts, errors, "o-", label=name)
    axes[0, 2].set(
        xlabel="corrupted modes", ylabel="relative error", ylim=(0, 0.06), xticks=range(1, 5)
    )
    axes[0, 2].legend()
    figure.savefig(pictures / "ortrd_findings.png", dpi=70)


def _squared_error(options, refine):
    X, clean, sparse, _, noise = make_ring_problem(**options, random_state=0)
    fit = ORTRD(refine=refine).fit(X)
    return np.mean((fit.low_rank_ - clean) ** 2 + (fit.sparse_ - sparse) ** 2) / noise**2


def gaps(data, _):
    """Error on held-out entries of Birmingham's car parks, beside TensorLy at its best reg_E."""
    X = data("birmingham_parking")
    header("held out", "seed", "fastortd", "TensorLy")
    for share, seed in np.ndindex(4, 2):
        share = (0.05, 0.1, 0.2, 0.4)[share]
        hidden = (np.random.default_rng(seed).random(X.shape) < share) & ~np.isnan(X)
        Y = np.where(hidden, np.nan, X)
        peers = (
            robust_pca(np.nan_to_num(Y), ~np.isnan(Y), reg_E=weight, n_iter_max=300, verbose=0)[0]
            for weight in (0.2, 0.35, 0.5, 1)
        )
        best = min(error(T[hidden], X[hidden]) for T in peers)
        row(
            f"{share:.0%}",
            seed,
            f"{error(ORTRD().fit(Y).low_rank_[hidden], X[hidden]):.4f}",
            f"{best:.4f}",
        )


if __name__ == "__main__":
    main(__doc__, [speed, findings, gaps])
