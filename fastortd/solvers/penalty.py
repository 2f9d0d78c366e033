"""Adapting the penalty of a splitting method while it runs."""

import numpy as np

from ..kernels.runtime import Array

WINDOW, POWER, BIAS, BAND, GROW = 4, 0.8, 0.7, 1.7, 1.3


class Penalty:
    """Steers the penalty so that the primal and dual halves of the state travel equally far.

    A sample of the entries is enough to tell. Changes come ever more rarely, so the method
    converges.
    """

    def __init__(self, value: float, size: int) -> None:
        self.value = value
        self._sample = np.sort(np.random.default_rng(0).integers(size, size=min(size, 2**14)))
        self._iteration, self._due, self._window = 0, 1, float(WINDOW)
        self._earlier: tuple[Array, Array] | None = None

    def adapt(self, state: Array, dual: Array) -> float:
        """The factor by which the penalty, and so the dual half of the state, has just changed."""
        self._iteration += 1
        if self._iteration < self._due:
            return 1.0
        self._due = self._iteration + round(self._window)
        dual = dual[self._sample].astype(float)
        primal, factor = state[self._sample] - dual, 1.0
        if self._earlier is not None:
            travelled = (
                np.linalg.norm(primal - self._earlier[0]),
                np.linalg.norm(dual - self._earlier[1]),
            )
            wanted = (BIAS * travelled[0] / travelled[1]) ** POWER if all(travelled) else 1.0
            if not 1 / BAND < wanted < BAND:
                factor = float(np.clip(wanted, 0.1, 10))
                self._window *= GROW
        self.value *= factor
        self._earlier = primal, factor * dual
        return factor
