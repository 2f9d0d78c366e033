"""Plain NumPy twins of the library's operations, straight from their definitions."""

import numpy as np


def error(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


def slices(A):
    return np.moveaxis(np.fft.fftn(A, axes=range(2, A.ndim)).reshape(*A.shape[:2], -1), 2, 0)


def from_slices(stack, tubes):
    spectrum = np.moveaxis(stack, 0, 2).reshape(*stack.shape[1:], *tubes)
    return np.fft.ifftn(spectrum, axes=range(2, spectrum.ndim)).real


def svt(M, tau):
    U, s, Vh = np.linalg.svd(M, full_matrices=False)
    return (U * np.maximum(s - tau, 0)[..., None, :]) @ Vh


def shrink(A, axes, tau):
    norms = np.sqrt(np.sum(A**2, axis=axes, keepdims=True))
    return A * np.maximum(1 - tau / np.maximum(norms, 1e-300), 0)


def tubal_nuclear_norm(A):
    return np.linalg.svdvals(slices(A)).sum(axis=1).mean()


def ortpca_objective(X, L, lam, observed=True):
    residual = np.where(observed, X - L, 0).reshape(len(X), -1)
    return tubal_nuclear_norm(L) + lam * np.linalg.norm(residual, axis=1).sum()


def unfold(A, k):
    columns = (A.ndim + 1) // 2
    rotated = A.transpose(np.roll(range(A.ndim), -(k + columns)))
    return rotated.reshape(np.prod(rotated.shape[: A.ndim - columns]), -1)


def ring_nuclear_norm(A, alpha):
    return sum(weight * np.linalg.svdvals(unfold(A, k)).sum() for k, weight in enumerate(alpha))
