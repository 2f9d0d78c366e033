"""``python -m fastortd.demo``: the library on real data, with default settings."""

import numpy as np
from sklearn.datasets import load_digits

from . import ORTPCA, ORTRD


def find_foreign_digits() -> None:
    digits = load_digits()
    chosen = np.r_[np.flatnonzero(digits.target == 0), np.flatnonzero(digits.target > 0)[:18]]
    images, labels = digits.images[chosen], digits.target[chosen]
    model = ORTPCA().fit(images)

    foreign, worst_first = labels > 0, np.argsort(-model.scores_)
    print(
        f"OR-TPCA on {np.sum(~foreign)} handwritten zeros mixed with {foreign.sum()} other digits"
    )
    print(
        f"  tubal rank {model.rank_}, duality gap {model.gap_:.0e} after {model.n_iter_} iterations"
    )
    print("  the 24 highest scores are digits", *labels[worst_first[:24]])
    flagged = foreign[model.outliers_]
    print(f"  flagged {flagged.sum()} of the others and {np.sum(~flagged)} zeros")


def clean_indian_pines() -> None:
    from tensorly.datasets import load_indian_pines  # An extra, needed only for its data.

    cube = load_indian_pines().tensor
    striped, rng = cube.astype(float), np.random.default_rng(0)
    stripes = rng.random(cube.shape[1:]) < 0.005
    stripes[70] = False
    striped += stripes * cube.std(axis=(0, 1))
    striped[:, 70] = 0
    model = ORTRD().fit(striped)

    noise, found = np.asarray(model.noise_), model.outliers_[0]
    before, after = (
        np.linalg.norm(tensor - cube) / np.linalg.norm(cube)
        for tensor in (striped, model.low_rank_)
    )
    print(
        f"ORTRD on Indian Pines {cube.shape}, with {stripes.sum()} stripes and a dead column added"
    )
    print(f"  the noise runs from {noise.min():.0f} to {noise.max():.0f} by band")
    print(
        f"  found {np.sum(found & stripes)} of the stripes, and {np.sum(found & ~stripes)} others"
    )
    print(
        f"  dead columns: {model.bad_slices_[1].tolist()}; hot entries: {model.hot_entries_.sum()}"
    )
    print(f"  distance from the original cube: {before:.1%} before, {after:.1%} after")


if __name__ == "__main__":
    print("The first run compiles the kernels, which takes under a minute.\n", flush=True)
    find_foreign_digits()
    print(flush=True)
    clean_indian_pines()
