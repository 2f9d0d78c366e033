"""Whole fits beside the plain NumPy solvers. Peak memory includes the process and the input."""

import numpy as np

from fastortd import ORTPCA, ORTRD
from fastortd.datasets import make_collection, make_ring_problem

from . import baselines


class _Fit:
    param_names = ["solver", "shape"]
    number, repeat, timeout = 1, (1, 5, 10.0), 300

    def setup(self, solver, shape):
        self.prepare(shape)
        self.model = None if solver == "numpy" else self.estimator(solver == "default")
        if self.model:
            self.run()  # Compiles.

    def run(self):
        return self.model.fit(self.X).low_rank_ if self.model else self.baseline()

    def time_fit(self, solver, shape):
        self.run()

    def peakmem_fit(self, solver, shape):
        self.run()

    def track_iterations(self, solver, shape):
        return self.model.n_iter_ if self.model else np.nan

    def track_error(self, solver, shape):
        clean = self.clean[self.judged]
        return float(np.linalg.norm(self.run()[self.judged] - clean) / np.linalg.norm(clean))

    track_iterations.unit, track_error.unit = "iterations", "relative error"


class OrtpcaFit(_Fit):
    params = (["default", "convex", "numpy"], [(60, 60, 60), (600, 40, 16), (40, 300, 24)])

    def prepare(self, shape):
        self.X, self.clean, outliers = make_collection(
            shape, 5, 0.2, replace=True, noise=0.02, random_state=0
        )
        self.judged, self.lam = ~outliers, ORTPCA().fit(self.X).lam_

    def estimator(self, refine):
        return ORTPCA(refine=refine)

    def baseline(self):
        return baselines.ortpca_published(self.X.swapaxes(0, 1).copy(), self.lam).swapaxes(0, 1)


class OrtrdFit(_Fit):
    params = (["default", "convex", "numpy"], [(20, 20, 20, 20), (60, 70, 80), (10,) * 5])

    def prepare(self, shape):
        data = make_ring_problem(shape, 2, noise=0.01, random_state=0)
        self.X, self.clean, self.judged = data.X, data.clean, slice(None)
        self.penalties = baselines.ortrd_penalties(data.X, data.noise)

    def estimator(self, refine):
        return ORTRD() if refine else ORTRD(*self.penalties, refine=False)

    def baseline(self):
        return baselines.ortrd_textbook(self.X, *self.penalties)
