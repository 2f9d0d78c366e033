"""Fill the gaps of a (sensor, day, hour) tensor, and name the days on which a sensor failed.

The readings are simulated, so that the filling can be compared with the truth.
"""

import numpy as np

from fastortd import ORTRD

rng, hours = np.random.default_rng(0), np.arange(24)
peaks = np.exp(-((hours - np.array([[8], [13], [18]])) ** 2) / 8)  # Morning, noon and evening.
is_weekend = np.arange(56)[:, None] % 7 >= 5
days = np.where(is_weekend, [0.2, 1.0, 0.5], [1.0, 0.4, 1.0]) * rng.uniform(0.8, 1.2, (56, 3))
truth = 20 + np.einsum("sp,dp,ph->sdh", rng.uniform(50, 200, (40, 3)), days, peaks)

readings = truth + rng.normal(0, 2, truth.shape)
readings[rng.random(truth.shape) < 0.15] = np.nan  # Lost messages.
readings[rng.random((40, 56)) < 0.05] = np.nan  # Whole days offline.
for sensor, day in (3, 10), (17, 31), (25, 44):
    readings[sensor, day] = rng.uniform(0, 200, 24)

model = ORTRD().fit(readings)

gaps = np.isnan(readings)
error = np.sqrt(np.mean((model.repaired_ - truth)[gaps] ** 2))
print(f"noise {np.median(model.noise_):.1f}; {gaps.mean():.0%} missing, filled to {error:.1f}")
print("failed (sensor, day):", np.argwhere(model.outliers_[2]).tolist())
