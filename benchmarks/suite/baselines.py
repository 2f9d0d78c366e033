"""Plain NumPy solvers of the two papers' problems, and their objectives.

They are what a careful user would write without this library: half the spectrum, batched LAPACK
SVDs. Third-order functions take the paper's layout, samples on axis 1.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits


def svt(M, threshold):
    U, s, Vh = np.linalg.svd(M, full_matrices=False)
    s = np.maximum(s - threshold, 0)
    rank = np.count_nonzero(s, axis=-1).max()
    return (U[..., :rank] * s[..., None, :rank]) @ Vh[..., :rank, :]


def group_norms(A, axes):
    return np.sqrt(np.sum(A * A, axis=axes, keepdims=True))


def shrink(A, axes, threshold):
    return A * np.maximum(1 - threshold / np.maximum(group_norms(A, axes), 1e-300), 0)


def _spectrum(X):
    return np.fft.rfft(X, axis=2).transpose(2, 0, 1)


def _tubal_admm(X, lam, beta, growth, stop, threshold_slices, groups, max_iter):
    L, E, J = np.zeros((3, *X.shape))
    for _ in range(max_iter):
        slices = threshold_slices(_spectrum(X - E + J / beta), 1 / beta)
        L_new = np.fft.irfft(slices.transpose(1, 2, 0), X.shape[2], axis=2)
        E_new = shrink(X - L_new + J / beta, groups, lam / beta)
        residual = X - L_new - E_new
        done = stop(residual, L_new - L, E_new - E)
        L, E = L_new, E_new
        if done:
            break
        J += beta * residual
        beta = min(beta * growth, 1e8)
    return L


def ortpca_published(X, lam, max_iter=500, groups=(0, 2)):
    """Zhou and Feng's Algorithm 1 with its published constants. groups=() gives Lu's TRPCA."""

    def stop(*changes):
        return max(np.abs(c).max() for c in changes) <= 1e-8

    return _tubal_admm(X, lam, 1e-5, 1.1, stop, svt, groups, max_iter)


def ortpca_hurried(X, lam):
    """The same on all cores with the inexact-ALM schedule of the fastest RPCA packages.

    Quicker, but it stops at a feasible point that need not be optimal.
    """
    cores, size = os.cpu_count(), np.linalg.norm(X)
    with threadpool_limits(1), ThreadPoolExecutor(cores) as pool:

        def threaded(slices, threshold):
            parts = np.array_split(slices, min(cores, len(slices)))
            return np.concatenate(list(pool.map(lambda part: svt(part, threshold), parts)))

        def stop(residual, *_):
            return np.linalg.norm(residual) <= 1e-7 * size

        beta = 1.25 / np.linalg.svd(_spectrum(X), compute_uv=False).max()
        return _tubal_admm(X, lam, beta, 1.5, stop, threaded, (0, 2), 500)


def ortpca_objective(X, L, lam):
    values = np.linalg.svd(np.fft.fft(L, axis=2).transpose(2, 0, 1), compute_uv=False)
    return values.sum() / X.shape[2] + lam * group_norms(X - L, (0, 2)).sum()


def unfold(A, k):
    """The transpose of the paper's circular unfolding: ceil(K/2) modes from k index the rows."""
    B = A.transpose(np.roll(range(A.ndim), -k))
    return B.reshape(np.prod(B.shape[: (A.ndim + 1) // 2]), -1)


def fold(M, k, shape):
    return M.reshape(np.roll(shape, -k)).transpose(np.roll(range(len(shape)), k))


def ortrd_textbook(Y, lam, tau, max_iter=500):
    """ADMM on Qiu et al.'s Eq. 5 with alpha = 1/K, tau[k] = tau * beta_k and inactive bounds.

    Their algorithm is not in the paper's body. The constants are those of the first author's
    tensor-ring completion solver. Transposed twins among the unfoldings are thresholded once.
    The growing penalty can freeze it short of the optimum, so it serves for timing only.
    """
    K = Y.ndim
    M = K if K % 2 else K // 2
    T, mu, size = np.zeros_like(Y), 1e-3, np.linalg.norm(Y)
    Q, S, P = np.zeros((M, *Y.shape)), np.zeros((K, *Y.shape)), np.zeros((K, *Y.shape))
    for _ in range(max_iter):
        low = [fold(svt(unfold(T + Q[k] / mu, k), lam / M / mu), k, Y.shape) for k in range(M)]
        sparse = [shrink(S[k] + P[k] / mu, k, tau[k] / mu) for k in range(K)]
        T_pull = sum(low[k] - Q[k] / mu for k in range(M)) / M
        S_pull = [sparse[k] - P[k] / mu for k in range(K)]
        residual = (Y - T_pull - sum(S_pull)) / (1 + 1 / (M * mu) + K / mu)
        T, previous = T_pull + residual / (M * mu), T
        S = [pull + residual / mu for pull in S_pull]
        gaps = [T - copy for copy in low] + [S[k] - sparse[k] for k in range(K)]
        if max(np.linalg.norm(g) for g in [T - previous, *gaps]) <= 1e-6 * size:
            break
        for dual, gap in zip([*Q, *P], gaps, strict=True):
            dual += mu * gap
        mu *= 1.1
    return T


def ortrd_objective(Y, T, lam, tau):
    """Eq. 5 at T with the latent outliers minimised out, from below, to about 1e-6.

    At the optimum S_k = c_k * R, with R the residual and one scalar c_k per mode-k fibre. Newton
    steps find the scalars; the dual value at R, scaled into its constraints, is returned.
    """
    K, D = Y.ndim, Y - T
    nuclear = lam * np.mean([np.linalg.svd(unfold(T, k), compute_uv=False).sum() for k in range(K)])
    c = [np.zeros_like(group_norms(D, k)) for k in range(K)]
    for _ in range(5000):
        for k in range(K):
            divisor = 1 + sum(c)
            squares = (D / divisor) ** 2
            energy, slope = (A.sum(k, keepdims=True) + 1e-300 for A in (squares, squares / divisor))
            c[k] = np.maximum(c[k] + (np.sqrt(energy) / tau[k] - 1) * energy / slope, 0)
        W = R = D / (1 + sum(c))
        upper = np.sum(R * R) / 2 + sum(tau[k] * np.sum(c[k] * group_norms(R, k)) for k in range(K))
        for k in range(K):
            W = W - shrink(W, k, tau[k])
        lower = np.sum(W * D) - np.sum(W * W) / 2
        if upper - lower <= 1e-6 * (nuclear + upper):
            return nuclear + lower
    raise RuntimeError("the outlier term did not converge")


def ortrd_penalties(Y, sigma, lam_scale=0.8, tau_scale=1.0):
    """Penalties at the size of the noise's spectral norm and of its largest fibre norm."""
    edge = np.mean([np.sqrt(unfold(Y, k).shape).sum() for k in range(Y.ndim)])
    tau = [tau_scale * sigma * (np.sqrt(d) + np.sqrt(np.log(Y.size / d))) for d in Y.shape]
    return lam_scale * sigma * edge, tau


def family_textbook(X, matrices, groups, max_iter=500):
    """Consensus ADMM for any noise-free pair, with the usual growing penalty.

    `matrices` has a function per nuclear norm that thresholds a tensor, and `groups` has the axes
    and the weight of each kind of outlier.
    """
    T, mu, size = np.zeros_like(X), 1e-3, np.linalg.norm(X)
    Q, (S, P) = np.zeros((len(matrices), *X.shape)), np.zeros((2, len(groups), *X.shape))
    for _ in range(max_iter):
        low = [threshold(T + q / mu, 1 / mu) for threshold, q in zip(matrices, Q, strict=True)]
        sparse = [shrink(S[k] + P[k] / mu, axes, w / mu) for k, (axes, w) in enumerate(groups)]
        T_pull, S_pull = np.mean(low - Q / mu, axis=0), sparse - P / mu
        residual = (X - T_pull - S_pull.sum(axis=0)) / (1 / len(Q) + len(S))
        T, S = T_pull + residual / len(Q), S_pull + residual
        if max(np.linalg.norm(T - low), np.linalg.norm(S - sparse)) <= 1e-6 * size:
            break
        Q, P, mu = Q + mu * (T - low), P + mu * (S - sparse), 1.1 * mu
    return T


def unfolding_svt(first, count):
    def threshold(A, tau):
        B = A.transpose(np.roll(range(A.ndim), -first))
        return fold(svt(B.reshape(np.prod(B.shape[:count]), -1), tau), first, A.shape)

    return threshold


def tubal_svt(A, tau):
    return np.fft.irfft(svt(_spectrum(A), tau).transpose(1, 2, 0), A.shape[2], axis=2)
