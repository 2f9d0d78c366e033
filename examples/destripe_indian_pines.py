"""Remove stripes and a dead column from a hyperspectral cube, and draw the result.

The cube is Indian Pines (Baumgardner, Biehl and Landgrebe, Purdue University, CC BY 3.0).
"""

import matplotlib.pyplot as plt
import numpy as np
from tensorly.datasets import load_indian_pines

from fastortd import ORTRD, plot

cube = load_indian_pines().tensor  # (row, column, band)

# A push-broom sensor has a detector for each column and band. Put 8 % of them out of calibration.
rng = np.random.default_rng(0)
offsets = rng.choice([-1.5, 0, 1.5], cube.shape[1:], p=[0.04, 0.92, 0.04]) * cube.std(axis=(0, 1))
offsets[90] = 0
damaged = cube + offsets
damaged[:, 90] = 0

model = ORTRD().fit(damaged)

found = model.outliers_[0][offsets != 0]  # Stripes run along axis 0.
print(f"found {found.sum()} of {found.size} stripes; dead columns: {model.bad_slices_[1]}")
for name, tensor in ("before", damaged), ("after", model.low_rank_):
    print(f"error {name}: {np.linalg.norm(tensor - cube) / np.linalg.norm(cube):.1%}")

figure, axes = plt.subplots(1, 2, figsize=(6, 3.25), layout="constrained")
low, high = np.quantile(cube[:, :, 45], [0.005, 0.995])
for axis, title, tensor in zip(axes, ("Before", "After"), (damaged, model.low_rank_), strict=True):
    axis.imshow(tensor[:, :, 45], cmap="gray", vmin=low, vmax=high)
    axis.set(title=title, xticks=[], yticks=[])
figure.savefig("indian_pines.png", dpi=100)
plot.overview(damaged, model).savefig("indian_pines_overview.png")
