"""ORTRD's model as the user gave it, and the defaults for the rest."""

from dataclasses import dataclass, replace

import numpy as np

from ..kernels.runtime import Array
from ..selection import ring_penalties
from ..solvers.ortrd import Problem


@dataclass(frozen=True)
class Settings:
    """Values are in the input's units, and None asks for the default."""

    lam: float | None
    tau: Array | None
    alpha: Array
    modes: list[int]
    noise: Array | None  # Has as many axes as the tensor.
    phi: float | None
    varrho: float | None
    false_alarm: float

    def without(self, mode: int) -> "Settings | None":
        """The settings for a tensor that lacks this mode, or None if they depend on it."""
        modes, alpha = [k - (k > mode) for k in self.modes if k != mode], self.alpha
        is_tuned = self.lam or self.varrho or self.tau is not None or np.ptp(alpha) > 0
        if is_tuned or not modes or (self.noise is not None and self.noise.shape[mode] > 1):
            return None
        noise = None if self.noise is None else self.noise.squeeze(mode)
        return replace(
            self, alpha=alpha[1:] * len(alpha) / len(alpha[1:]), modes=modes, noise=noise
        )

    def penalties(self, Y: Array, observed: Array | None, noise: float) -> tuple[float, Array]:
        share = 1.0 if observed is None else float(observed.mean())
        lam, tau = ring_penalties(Y.shape, self.alpha, share)
        return self.lam or lam * noise, tau * noise if self.tau is None else self.tau

    def problem(self, lam: float, tau: Array, unit: float = 1.0) -> Problem:
        """The convex problem for the data over `unit`."""
        by_mode = {k: float(tau[k] / unit) for k in self.modes}
        phi, varrho = (bound and bound / unit for bound in (self.phi, self.varrho))
        return Problem(lam / unit, self.alpha, by_mode, phi, varrho)
