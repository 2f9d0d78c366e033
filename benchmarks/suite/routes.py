"""The other ways in: the drop-in, the family, gaps, new samples, and streaming."""

import numpy as np
from tensorly.decomposition import robust_pca

from fastortd import ORTPCA, FastORTPCA, RobustDecomposition, Tiled, compat
from fastortd.datasets import make_collection, make_ring_problem


class DropIn:
    params, param_names = (
        (["fastortd", "tensorly"], [(16, 16, 16), (80, 70, 40)]),
        ["library", "shape"],
    )

    def setup(self, library, shape):
        self.X = make_ring_problem(shape, 2, noise=0.02, random_state=0).X
        compat.robust_pca(self.X, verbose=0)  # Compiles.

    def time_robust_pca(self, library, shape):
        (compat.robust_pca if library == "fastortd" else robust_pca)(self.X, reg_E=0.1, verbose=0)


class Family:
    params = (["matrix", "tubal", "tucker", "train", "ring"], ["entries", "fibres"])
    param_names = ["low_rank", "outliers"]

    def setup(self, *pair):
        self.X = make_ring_problem((30, 28, 20, 6), 2, (3,), noise=0.01, random_state=0).X
        self.time_fit(*pair)

    def time_fit(self, *pair):
        RobustDecomposition(*pair).fit(self.X)


class Collections:
    params, param_names = (["float64", "float32"], [32, 37]), ["dtype", "tube"]

    def setup(self, dtype, tube):
        self.X = make_collection((5000, 40, tube), 4, 0.1, noise=0.02, random_state=0).X.astype(
            dtype
        )
        self.mask = np.random.default_rng(0).random((300, 40, tube)) > 0.1
        self.model = FastORTPCA(random_state=0).fit(self.X)
        self.time_fit_with_gaps()

    def time_fast_fit(self, *_):
        FastORTPCA(random_state=0).fit(self.X)

    def time_fit_with_gaps(self, *_):
        ORTPCA().fit(self.X[:300], mask=self.mask)

    def time_predict_one(self, *_):
        self.model.predict(self.X[:1])

    def time_transform_many(self, *_):
        self.model.transform(self.X)


class Tiles:
    def setup(self):
        self.X = make_ring_problem((120, 100, 40), 2, noise=0.02, random_state=0).X
        self.time_fit()

    def time_fit(self):
        Tiled(tile=(60, 50, None)).fit(self.X)
