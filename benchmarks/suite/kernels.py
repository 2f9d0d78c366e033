"""The public kernels beside plain NumPy."""

import numpy as np

from fastortd import ring, tubal

from . import baselines


class Kernels:
    params = (["fastortd", "numpy"], [(100, 100, 100), (1000, 48, 32), (300, 400, 3)])
    param_names = ["library", "shape"]

    def setup(self, library, shape):
        self.A = np.random.default_rng(0).standard_normal(shape)
        self.tau = 0.8 * tubal.spectral_norm(self.A)
        for kernel in self.time_svt, self.time_shrink_lateral, self.time_unfold:
            kernel(library, shape)  # Compiles.

    def time_svt(self, library, shape):
        if library == "fastortd":
            tubal.svt(self.A, self.tau)
        else:
            slices = baselines.svt(np.fft.rfft(self.A).transpose(2, 0, 1), self.tau)
            np.fft.irfft(slices.transpose(1, 2, 0), shape[2])

    def time_shrink_lateral(self, library, shape):
        if library == "fastortd":
            tubal.shrink_lateral(self.A, 10.0)
        else:
            baselines.shrink(self.A, (0, 2), 10.0)

    def time_unfold(self, library, shape):
        (ring.unfold if library == "fastortd" else baselines.unfold)(self.A, 2)
