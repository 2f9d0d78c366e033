"""The convex problems written for cvxpy, as an independent judge. Tensors are flat variables."""

import itertools
import warnings

import cvxpy as cp
import naive
import numpy as np


def minimum(objective, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    with warnings.catch_warnings(action="ignore"):  # "Inaccurate" still means seven digits.
        problem.solve(solver=cp.CLARABEL)
    assert problem.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)
    return problem.value


def arrange(variable, index):
    return cp.reshape(variable[index.ravel()], index.shape, order="C")


def positions(shape):
    return np.arange(np.prod(shape)).reshape(shape)


def group_norms(variable, shape, axes):
    index = np.moveaxis(positions(shape), axes, range(len(axes)))
    length = int(np.prod(index.shape[: len(axes)]))
    return cp.norm(arrange(variable, index.reshape(length, -1)), 2, axis=0)


def tubal_nuclear_norm(variable, shape):
    """Through the block-circulant matrix, so that no FFT is shared with the library."""
    index, tubes = positions(shape), tuple(range(2, len(shape)))
    shifts = list(np.ndindex(shape[2:]))
    columns = [
        np.moveaxis(np.roll(index, shift, tubes), 1, -1).reshape(-1, shape[1]) for shift in shifts
    ]
    return cp.normNuc(arrange(variable, np.hstack(columns))) / len(shifts)


def ortpca_optimum(X, lam, observed):
    L = cp.Variable(X.size)
    E = cp.multiply(observed.ravel().astype(float), X.ravel() - L)
    outliers = cp.sum(group_norms(E, X.shape, range(1, X.ndim)))
    return minimum(tubal_nuclear_norm(L, X.shape) + lam * outliers)


def ortrd_optimum(Y, observed, lam, tau, alpha, modes, phi=None, varrho=None):
    T, S = cp.Variable(Y.size), {k: cp.Variable(Y.size) for k in modes}
    residual = cp.multiply(observed.ravel().astype(float), Y.ravel() - T - sum(S.values()))
    unfoldings = [arrange(T, naive.unfold(positions(Y.shape), k)) for k in range(Y.ndim)]
    objective = cp.sum_squares(residual) / 2
    objective += lam * sum(
        weight * cp.normNuc(M) for weight, M in zip(alpha, unfoldings, strict=True)
    )
    objective += sum(tau[k] * cp.sum(group_norms(S[k], Y.shape, [k])) for k in modes)
    constraints = [cp.abs(T) <= phi] if phi else []
    for k, other in itertools.product(modes, range(Y.ndim)):
        if varrho and other != k:
            constraints.append(group_norms(S[k], Y.shape, [other]) <= varrho)
    return minimum(objective, constraints)
