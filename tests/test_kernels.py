import naive
import numpy as np
import pytest
from scipy.linalg import eigvalsh_tridiagonal

from fastortd.fourier import Fourier
from fastortd.kernels.compression import Compression
from fastortd.kernels.eigen import leading_eigenpairs
from fastortd.kernels.runtime import kernel, parallel_kernel
from fastortd.kernels.shrinkage import clip_groups, group_norms, settle_groups, shrink_groups
from fastortd.kernels.thresholding import decompose, reweight, threshold
from fastortd.kernels.tridiagonal import eigenvalues_above
from fastortd.solvers.anderson import Anderson
from fastortd.unfoldings import Unfolding

find_eigenpairs, find_eigenvalues = (
    kernel(f.py_func) for f in (leading_eigenpairs, eigenvalues_above)
)


def random_stack(rng, shape, dtype):
    stack = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    return (stack if np.dtype(dtype).kind == "c" else stack.real).astype(dtype)


def thresholded(stack, tau):
    out = np.full_like(stack, np.nan)
    threshold(stack, np.full(len(stack), tau), out)
    return out


@pytest.mark.parametrize("dtype", [np.float64, np.complex128, np.float32, np.complex64])
@pytest.mark.parametrize("shape", [(3, 1, 1), (2, 9, 1), (2, 4, 7), (9, 40, 33), (1, 3000, 30)])
@pytest.mark.parametrize("share", [0, 0.5, 0.9, 1.1])
def test_thresholding_matches_the_svd(rng, dtype, shape, share):
    stack = random_stack(rng, shape, dtype)
    largest = np.linalg.svdvals(stack).max()
    difference = thresholded(stack, share * largest) - naive.svt(
        stack.astype(complex), share * largest
    )
    assert np.abs(difference).max() < max(1e-11, 10 * np.finfo(dtype).eps) * largest


@pytest.mark.parametrize(
    "values",
    [
        np.ones(12),
        np.repeat([3.0, 2, 1], 4),
        1 + 1e-9 * np.arange(12),
        np.logspace(0, -14, 12),
        np.zeros(12),
    ],
    ids=["equal", "ties", "near ties", "graded", "zero"],
)
@pytest.mark.parametrize("tau", [0.5, 1e-11])
@pytest.mark.parametrize("scale", [1, 1e-170, 1e170])
@pytest.mark.parametrize("height", [30, 300])
def test_thresholding_survives_hard_spectra(rng, values, tau, scale, height):
    left, right = (np.linalg.qr(rng.standard_normal((rows, 12)))[0] for rows in (height, 12))
    found = thresholded(scale * ((left * values) @ right)[None], scale * tau)[0] / scale
    np.testing.assert_allclose(found, (left * np.maximum(values - tau, 0)) @ right, atol=3e-12)


@pytest.mark.parametrize("share", [0.1, 1.3])
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("shape", [(5, 70, 60, 3), (2, 1, 9000, 3), (4, 3, 5, 2, 6)], ids=str)
def test_every_unfolding_is_thresholded_in_place(rng, shape, dtype, share):
    X = random_stack(rng, shape, dtype)
    cuts = [(k, count) for k in range(X.ndim) for count in range(1, X.ndim)]
    layouts, out = [Unfolding.of(shape, *cut) for cut in cuts], np.empty((len(cuts), X.size), dtype)
    taus = np.array([share * np.sqrt(X.size / width) for width, _ in layouts])
    spectra = decompose(X[None], taus, layouts=layouts)
    reweight(X[None], spectra, 1 - spectra.clipped(taus), out)
    for (k, count), tau, found in zip(cuts, taus, out, strict=True):
        axes = np.roll(range(X.ndim), -k)
        matrix = X.transpose(axes).reshape(np.prod(np.roll(shape, -k)[:count]), -1)
        found = found.reshape(shape).transpose(axes).reshape(matrix.shape)
        np.testing.assert_allclose(found, naive.svt(matrix[None], tau)[0], atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_compression_is_lossless(rng, dtype):
    stack = random_stack(rng, (3, 5, 40), dtype)
    compression = Compression(stack.copy())
    assert compression.compressed.shape == (3, 5, 5)
    np.testing.assert_allclose(compression.expand(compression.compressed), stack, atol=1e-13)


@pytest.mark.parametrize("shape", [(7, 5, 1), (1, 4, 300), (50, 30, 130), (4, 1, 3)])
def test_group_kernels_match_numpy(rng, shape):
    groups = rng.standard_normal(shape)
    groups[0, :, 0] = 0
    tau, out = np.sqrt(shape[1]), np.empty(shape)
    np.testing.assert_allclose(group_norms(groups), np.linalg.norm(groups, axis=1))
    shrink_groups(groups, tau, out)
    np.testing.assert_allclose(out, naive.shrink(groups, 1, tau), atol=1e-14)

    divisor = np.ones(shape)
    settle_groups(groups, divisor, np.zeros(shape[::2]), tau)
    clipped = groups.copy()
    clip_groups(clipped, tau)
    np.testing.assert_allclose(clipped + out, groups, atol=1e-14)  # Moreau's identity
    np.testing.assert_allclose(groups / divisor, clipped, atol=1e-14)


@pytest.mark.parametrize("tubes", [(), (1,), (2,), (7,), (8,), (4, 3), (5, 2, 4), (40_000,)])
def test_fourier_keeps_inner_products_and_inverts(rng, tubes):
    A, B = rng.standard_normal((2, 11, 13, *tubes))
    fourier = Fourier(tubes)
    assert fourier.multiplicity.sum() == np.prod(tubes)
    assert np.vdot(fourier.forward(A), fourier.forward(B)).real == pytest.approx(np.vdot(A, B))
    np.testing.assert_allclose(
        fourier.inverse(fourier.forward(np.asfortranarray(A))), A, atol=1e-13
    )


@pytest.mark.parametrize("shape", [(301, 50, 30), (2, 9001, 30)])
def test_fourier_blocks_cover_large_tensors(rng, shape):
    A, fourier = rng.standard_normal(shape), Fourier(shape[2:])
    expected = np.moveaxis(np.fft.rfft(A), 2, 0) * fourier.weights[:, None, None]
    np.testing.assert_allclose(fourier.forward(A), expected, atol=1e-12)
    np.testing.assert_allclose(fourier.inverse(expected), A, atol=1e-12)


def test_anderson_solves_a_slow_linear_iteration(rng):
    rates, target = np.repeat([0.5, 0.9, 0.99], 5000), rng.standard_normal(15_000)
    state = np.zeros_like(target)
    anderson = Anderson(state, np.dtype(np.float32), 5, 1)
    for _ in range(15):
        anderson.move[:] = (1 - rates) * (target - state)
        anderson.advance(restart=False)
    assert naive.error(state, target) < 1e-4  # Plain steps would leave half the error.


def allocate(worker, workers, sizes):
    sizes[worker] = np.ones(sizes[-1]).size


def test_a_failure_inside_a_worker_is_raised():
    with pytest.raises(MemoryError):
        parallel_kernel(allocate)(np.full(2**16, 2**50))


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_every_width_is_resolved_from_its_gram_matrix(rng, dtype):
    for width in [*range(1, 36), 159, 161, 230]:
        matrix = random_stack(rng, (width + 9, width), dtype) * np.logspace(0, -2, width)
        gram, expected = matrix.conj().T @ matrix, np.linalg.svdvals(matrix)
        values, vectors, rank = np.empty(width), np.empty_like(gram), width // 2 + 1
        floor = 0.9999 * expected[rank - 1]
        assert find_eigenpairs(np.tril(gram), floor, 1e-8, values, vectors) == rank
        np.testing.assert_allclose(values[:rank], expected[:rank], rtol=1e-11)
        rows = vectors[:rank]
        np.testing.assert_allclose(rows @ rows.conj().T, np.eye(rank), atol=1e-9)
        np.testing.assert_allclose(rows @ gram, values[:rank, None] ** 2 * rows, atol=1e-10)


@pytest.mark.parametrize("kind", ["crowded", "graded", "paired", "split", "diagonal"])
def test_tridiagonal_eigenvalues_match_lapack(rng, kind):
    for width in [2, 3, 21, 200] * 5 + [1500] * 4:
        sizes = np.logspace(-7, 0, width) if kind == "graded" else np.ones(width)
        a, b = sizes * rng.uniform(0.5, 1.5, width), sizes[1:] * rng.random(width - 1)
        if kind == "paired":  # Wilkinson's matrix
            a, b = np.sqrt(np.abs(np.arange(width) - width // 2) + 2.0), np.full(width - 1, 0.1)
        if kind in ("split", "diagonal"):
            a, b = a.round(1), b * (rng.random(width - 1) < 0.5 * (kind == "split"))
        diagonal, beside = a * a + np.r_[0, b * b], a[:-1] * b
        diagonal, beside = diagonal / diagonal.sum(), beside / diagonal.sum()
        expected, found = eigvalsh_tridiagonal(diagonal, beside)[::-1], np.zeros(width)
        find_eigenvalues(diagonal, np.r_[0, beside, 0], 1e-18, found)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-13 * expected[0])
