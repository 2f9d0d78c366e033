"""Safeguarded Anderson acceleration of a fixed-point iteration."""

import numpy as np

from ..kernels.mixing import add_combination, inner_products
from ..kernels.runtime import Array

_SMALL_HISTORY = 2**27  # Bytes that any input may spend on history.


class Anderson:
    """Moves `state` in place by the combination of recent moves with the least residual.

    Only differences are stored, so single precision is enough. The history gets shallower as the
    state grows, down to `large_depth`.
    """

    def __init__(self, state: Array, dtype: np.dtype, depth: int, large_depth: int) -> None:
        self._state = state
        affordable = (_SMALL_HISTORY // (dtype.itemsize * state.size) - 1) // 2
        self._depth = max(min(depth, affordable), large_depth)
        self._vectors = np.empty((2 * self._depth + 1, state.size), dtype)
        self._free = list(range(len(self._vectors)))
        self._moves: list[int] = []  # Rows with the plain moves, oldest first.
        self._taken: list[int] = []  # Rows with the step taken after each.
        self._products = np.empty((0, 0))

    @property
    def move(self) -> Array:
        """Where the iteration writes its next plain move."""
        return self._vectors[self._free[-1]]

    def advance(self, restart: bool) -> None:
        """Take a step. `restart` says that the iteration has just changed its parameters."""
        newest = self._free.pop()
        if restart or not self._depth:
            self._add([newest], np.ones(1), newest)
            self._forget()
            return
        self._moves.append(newest)
        self._products = np.pad(self._products, (0, 1))
        self._products[-1] = self._products[:, -1] = inner_products(
            self._vectors, np.array(self._moves)
        )
        squares = self._products.diagonal()
        if len(squares) > 2 and squares[-1] > 4 * squares[-2]:
            # The last extrapolation did harm: take the plain move that it replaced.
            self._add([self._taken[-1], self._moves[-2]], np.array([-1.0, 1.0]), newest)
            self._forget()
            return

        ridge = 1e-6 * squares + 1e-300
        shares = np.linalg.solve(self._products + np.diag(ridge), np.full(len(squares), ridge[-1]))
        shares /= shares.sum()
        rows = self._moves + self._taken
        # An earlier state is the present one less all the steps taken since.
        weights = np.concatenate([shares, -np.cumsum(shares[:-1])])
        if len(self._moves) > self._depth:
            self._free += [self._moves.pop(0), self._taken.pop(0)]
            self._products = self._products[1:, 1:]
        self._taken.append(self._free.pop())
        self._add(rows, weights, self._taken[-1])

    def _add(self, rows: list[int], weights: Array, keep: int) -> None:
        add_combination(
            self._vectors, np.array(rows), weights.astype(self._vectors.dtype), keep, self._state
        )

    def _forget(self) -> None:
        self._free = list(range(len(self._vectors)))
        self._moves, self._taken, self._products = [], [], np.empty((0, 0))
