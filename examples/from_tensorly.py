"""Three steps away from TensorLy's `robust_pca`."""

import numpy as np
import tensorly.decomposition

from fastortd import RobustDecomposition, compat
from fastortd.datasets import make_ring_problem

rng = np.random.default_rng(0)
clean = make_ring_problem((40, 40, 40), rank=2, random_state=rng).clean
X = np.where(rng.random(clean.shape) < 0.05, rng.uniform(-20, 20, clean.shape), clean)
expected, _ = tensorly.decomposition.robust_pca(X, reg_E=0.08)

# 1. Change the import, and keep the arguments.
D, E = compat.robust_pca(X, reg_E=0.08)
print("the same arrays:", np.allclose(D, expected))

# 2. Or leave the code as it is.
with compat.accelerated_tensorly():
    D, E = tensorly.decomposition.robust_pca(X, reg_E=0.08)

# 3. Or solve the same model to a proven gap, with a weight that needs no search.
model = RobustDecomposition("tucker").fit(X)
error = np.linalg.norm(model.low_rank_ - clean) / np.linalg.norm(clean)
print(f"reg_E would be {model.outlier_weight_:.3f}; recovered: {error < 1e-3}")
