"""From the papers' MATLAB scripts: the same axes, the same lambda, and a .mat file back."""

import numpy as np
import scipy.io

from fastortd import ORTPCA, RobustDecomposition, io
from fastortd.datasets import make_collection

# Stands in for MATLAB's save('samples.mat', 'X'), with sample j in X(:, j, :).
data = make_collection((60, 50, 40), rank=5, outlier_share=0.1, random_state=0)
scipy.io.savemat("samples.mat", {"X": data.X.swapaxes(0, 1)})

X = io.load("samples.mat", "X")  # X.shape is size(X), for v7.3 files too.
n1, n2, n3 = X.shape

# OR-TPCA with lambda = 1 / sqrt(log(n2)). MATLAB's dimension 2 is axis 1, and refine=False gives
# the convex optimum that a script returns.
model = ORTPCA(lam="paper", sample_axis=1, refine=False).fit(X)
numbers = np.flatnonzero(model.outliers_) + 1  # MATLAB counts from 1.
scipy.io.savemat("result.mat", {"L": model.low_rank_, "E": model.sparse_, "outliers": numbers})
print(f"tubal rank {model.rank_}; all outliers found: {all(model.outliers_ == data.outliers)}")

# TRPCA takes X as it is. Its default is the usual lambda, and outlier_weight= sets another.
trpca = RobustDecomposition("tubal").fit(X)
print("the usual lambda:", np.isclose(trpca.outlier_weight_, 1 / np.sqrt(max(n1, n2) * n3)))
