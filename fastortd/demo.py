"""``python -m fastortd.demo``: the library on real data, with default settings."""

import numpy as np
from sklearn.datasets import load_digits

from . import ORTPCA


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
    print(
        f"  flagged {np.sum(model.outliers_ & foreign)} of the others and {np.sum(model.outliers_ & ~foreign)} zeros"
    )


if __name__ == "__main__":
    print("The first run compiles the kernels, which takes a few seconds.\n", flush=True)
    find_foreign_digits()
