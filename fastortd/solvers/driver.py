"""The loop that every convex model runs: iterate, accelerate, and stop on a duality gap."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from tqdm import tqdm

from ..kernels.runtime import Array
from .anderson import Anderson

_HISTORY = np.dtype([("primal", float), ("dual", float), ("gap", float)])
_LONGEST_UNCHECKED = 50


class Step(Protocol):
    """One iteration of a splitting method, as a move of a flat real state."""

    state: Array
    move_dtype: np.dtype
    unit: float  # What the bounds are multiples of, in the caller's units.
    depths: tuple[int, int]  # Anderson's depth on small and on large inputs.

    def evaluate(self, move: Array) -> float:
        """Work out the iterate for `state`, and return a cheap guess at its relative gap."""

    def bounds(self, move: Array) -> tuple[float, float]:
        """The iterate's objective, and a proven lower bound on the optimum."""

    def propose(self, move: Array) -> bool:
        """Write the plain move of the state. True if the step changed its own penalty.

        Until then, the other methods may keep what they like in `move`.
        """


@dataclass(frozen=True)
class Options:
    tol: float
    max_iter: int
    verbose: bool = False


@dataclass(frozen=True)
class Convergence:
    """How a solve ended. `history` has a row per iteration, NaN where no gap was computed."""

    converged: bool
    gap: float
    history: Array
    guesses: Array  # At the gap, in every iteration.


def solve(step: Step, options: Options) -> Convergence:
    """Iterate until (primal - dual) / primal is at most `tol`. The step holds the solution."""
    tol, max_iter = options.tol, options.max_iter
    anderson = Anderson(step.state, step.move_dtype, *step.depths)
    history, guesses = [], []
    best_dual, optimism, caution, last_checked = 0.0, 1.0, 1.0, 0
    with tqdm(desc="Solving", disable=not options.verbose) as progress:
        for iteration in range(1, max_iter + 1):
            guess = step.evaluate(anderson.move)
            record = (np.nan, np.nan, np.nan)
            due = min(last_checked + _LONGEST_UNCHECKED, max_iter)
            if guess * optimism <= tol or iteration == due:
                primal, dual = step.bounds(anderson.move)
                best_dual = max(best_dual, dual)
                gap = max(1 - best_dual / primal, 0.0) if primal else 0.0
                record = (float(primal) * step.unit, float(best_dual) * step.unit, gap)
                # A gap that hovers at the tolerance would otherwise be checked every time.
                optimism, last_checked = caution * gap / guess if guess else 1.0, iteration
                caution = min(1.15 * caution, 2.0)
                progress.set_postfix_str(f"gap {gap:.1e} (tol {tol:.0e})", refresh=False)
            history.append(record)
            guesses.append(guess)
            progress.update()
            if record[2] <= tol or iteration == max_iter:
                break
            anderson.advance(restart=step.propose(anderson.move))
    return Convergence(bool(gap <= tol), float(gap), np.array(history, _HISTORY), np.array(guesses))
