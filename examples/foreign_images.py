"""Find the images that do not belong in a collection, then screen new ones."""

import numpy as np
from sklearn.datasets import load_digits

from fastortd import ORTPCA, plot

digits = load_digits()
zeros, others = digits.images[digits.target == 0], digits.images[digits.target != 0]
collection = np.concatenate([zeros[:140], others[:10]])  # (image, row, column)

# Real images vary more than Gaussian noise does, so the default threshold is cautious with them.
model = ORTPCA(false_alarm=0.002).fit(collection)
print("foreign images:", np.flatnonzero(model.outliers_).tolist())
plot.scores(model, collection).savefig("foreign_images.png")

for name, images in ("zeros", zeros[140:]), ("other digits", others[10:110]):
    print(f"new {name} rejected: {np.mean(model.predict(images) == -1):.0%}")
