"""Adapting the penalty of a Douglas-Rachford iteration while it runs."""

import numpy as np

from ..kernels.copies import gather
from ..kernels.runtime import Array

RELAXATION = 1.8
_FIRST_WINDOW, _WINDOW_GROWTH = 4.0, 1.3  # Iterations between looks at the penalty.
_DUAL_SHARE, _EAGERNESS, _DEAD_BAND = 0.55, 0.85, 1.7
_GAP_PER_MOVE = 0.025  # On the low side: a gap checked too early only corrects the guess.


class Penalty:
    """Steers the penalty so that the primal and dual halves of the state travel about equally far.

    A sample of the entries is enough to tell. Changes come ever more rarely, so the method
    converges.
    """

    def __init__(self, value: float, size: int, least: float = 0.0) -> None:
        self.value, self.changed, self._least = value, True, least
        self.guess = 1.0  # At the relative gap, from the size of the last move.
        self._sample = np.sort(np.random.default_rng(0).integers(size, size=min(size, 2**14)))
        self._iteration, self._due, self._window = 0, 1, _FIRST_WINDOW
        self._held, self._held_until = value, 0
        self._earlier: tuple[Array, Array] | None = None

    @property
    def is_held(self) -> bool:
        """Whether a hold, or the time allowed to recover from it, is still running."""
        return self._iteration < 1.2 * self._held_until

    def hold(self, value: float) -> None:
        """Move to `value` and stay there, for three times as many iterations as there have been."""
        self._held, self._held_until = value, 4 * self._iteration

    def adapt(self, state: Array, dual: Array) -> None:
        """Perhaps change the penalty, and with it the dual half of the state, in place."""
        self._iteration += 1
        sampled = dual[self._sample].astype(float)
        holding = self._iteration < self._held_until
        if holding or self._iteration >= self._due:
            primal = state[self._sample] - sampled
            factor = self._held / self.value if holding else self._factor(primal, sampled)
            if abs(factor - 1) > 1e-9:
                gather([(factor - 1, dual[None])], state, base=state)
                dual *= factor
                sampled *= factor
                self.value = factor * self.value
                self.changed = True
                self._window = _WINDOW_GROWTH * self._window
            self._earlier, self._due = (primal, sampled), self._iteration + round(self._window)
        self._dual_size = float(np.linalg.norm(sampled))

    def observe(self, move: Array) -> bool:
        """Take note of a move. True if the penalty changed on the way to it."""
        size = float(np.linalg.norm(move[self._sample].astype(float)))
        self.guess = _GAP_PER_MOVE * size / self._dual_size if self._dual_size else 0.0
        changed, self.changed = self.changed, False
        return changed

    def _factor(self, primal: Array, dual: Array) -> float:
        if self._earlier is None:
            return 1.0
        primal_way = float(np.linalg.norm(primal - self._earlier[0]))
        dual_way = float(np.linalg.norm(dual - self._earlier[1])) + 1e-6 * primal_way
        wanted = (_DUAL_SHARE * primal_way / dual_way) ** _EAGERNESS if primal_way else 1.0
        wanted = max(wanted, self._least / self.value)
        return 1.0 if 1 / _DEAD_BAND < wanted < _DEAD_BAND else float(np.clip(wanted, 0.1, 10))
