"""ORTRD with default settings on sensor defects, injected and real."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import roc_auc_score
from tensorly.datasets import load_indian_pines

from fastortd import ORTRD

from .common import error, header, main, row, unit

SIGMA = 0.01


def injected(data, _):
    """The error with each defect, over the same fit's error with noise alone."""
    scenes = {
        "Jasper Ridge": unit(data("jasper_ridge")[:64, :64, 2::4]),
        "HYDICE": unit(data("hydice_urban")[:64, 30:94, ::4]),
    }
    columns = [_errors(clean, np.random.default_rng(1)) for clean in scenes.values()]
    header("defect", *scenes)
    for name in columns[0]:
        row(name, *(f"{errors[name]:.2f}" for errors in columns))


def _errors(clean, rng):
    _, columns, bands = clean.shape
    noise = SIGMA * rng.standard_normal(clean.shape)
    Y, units = clean + noise, 10 ** rng.uniform(-1, 1, bands)

    def stripes(share, size):
        return Y + size * SIGMA * rng.choice(
            [-1, 1, 0], (columns, bands), p=[share / 2, share / 2, 1 - share]
        )

    def some(size, count):
        return np.isin(range(size), rng.choice(range(1, size - 1), count, replace=False))

    cases = {
        "stripes of 5 sigma on 2 %": stripes(0.02, 5),
        "stripes of 5 sigma on 20 %": stripes(0.2, 5),
        "stripes of 5 sigma on 40 %": stripes(0.4, 5),
        "stripes of 100 sigma on 10 %": stripes(0.1, 100),
        "0.5 % hot entries": np.where(rng.random(Y.shape) < 0.005, 1.0, Y),
        "3 dead columns": Y * ~some(columns, 3)[:, None],
        "2 dead bands": Y * ~some(bands, 2),
        "2 bands with 11 times the noise": Y + 10 * noise * some(bands, 2),
    }
    floor = error(ORTRD().fit(Y).low_rank_, clean)
    errors = {"noise alone, over the input's error": floor / error(Y, clean)}
    errors |= {name: error(ORTRD().fit(X).low_rank_, clean) / floor for name, X in cases.items()}
    rescaled = (ORTRD().fit(Y * units + 1000).low_rank_ - 1000) / units
    return errors | {"units 100 times apart, offset 1000": error(rescaled, clean) / floor}


def real(data, pictures):
    """Cubes as they were recorded."""
    hydice, jasper, pines = data("hydice_urban"), data("jasper_ridge"), load_indian_pines().tensor
    fit = ORTRD().fit(jasper)
    flagged = sum(map(np.sum, fit.outliers_)) / sum(map(np.size, fit.outliers_))
    print(
        f"Jasper Ridge: changed by {error(fit.low_rank_, jasper):.2%}, fibres flagged {flagged:.3%}"
    )

    fit = ORTRD().fit(hydice)
    for column in 49, 68:
        place = 1 + np.sum(fit.scores_[0] > fit.scores_[0][column, 127])
        removed = 1 - abs(_stripe(fit.low_rank_, column) / _stripe(hydice, column))
        print(
            f"HYDICE, band 127, column {column}: mode-0 score number {place}, {removed:.0%} removed"
        )
    spectra = hydice.reshape(-1, hydice.shape[2]) - hydice.mean(axis=(0, 1))
    rx = np.sum(spectra * np.linalg.solve(np.cov(spectra.T), spectra.T).T, axis=1)
    vehicles = data("hydice_urban", "anomaly").ravel() > 0
    ours, theirs = (roc_auc_score(vehicles, scores) for scores in (fit.scores_[2].ravel(), rx))
    print(f"HYDICE vehicles: AUC {ours:.3f} from the spectral fibres' scores, {theirs:.3f} from RX")

    views = [("HYDICE", hydice, fit.low_rank_, band) for band in (20, 127, 174)]
    cleaned = ORTRD().fit(pines).low_rank_
    views += [("Indian Pines", pines, cleaned, band) for band in (2, 30, 103)]
    figure, axes = plt.subplots(3, len(views), figsize=(17, 8), layout="constrained")
    for panels, (name, before, after, band) in zip(axes.T, views, strict=True):
        images = {"before": before, "after": after, "difference": before - after}
        for axis, (stage, image) in zip(panels, images.items(), strict=True):
            figure.colorbar(axis.imshow(image[:, :, band], cmap="gray"), shrink=0.6)
            axis.set(title=f"{name} {band}, {stage}", xticks=[], yticks=[])
    figure.savefig(pictures / "real_defects.png", dpi=90)


def _stripe(cube, column):
    """How far a column of band 127 stands out from the columns and the bands beside it."""
    patch, bend = cube[:, column - 1 : column + 2, 126:129].mean(axis=0), np.array([-0.5, 1, -0.5])
    return bend @ patch @ bend


if __name__ == "__main__":
    main(__doc__, [injected, real])
