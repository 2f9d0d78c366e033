import convex
import cvxpy as cp
import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tensorly.tr_tensor import TRTensor, tr_to_tensor

from fastortd import ring
from fastortd.datasets import make_ring_problem
from fastortd.kernels.subspace_iteration import leading_pairs, proven_norm

SHAPES = [(4, 5, 6), (3, 1, 4, 2), (2, 3, 4, 3, 2), (70, 3, 130), (3, 200, 90), (20, 21, 22, 5)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_unfold_and_fold(rng, shape, dtype):
    X = rng.standard_normal(shape).astype(dtype)
    for k in range(X.ndim):
        M = ring.unfold(X, k)
        assert_array_equal(M, naive.unfold(X, k), strict=True)
        for layout in M, np.ascontiguousarray(M), np.asfortranarray(M):
            assert_array_equal(ring.fold(layout, k, shape), X, strict=True)


def test_unfoldings_are_views_where_they_can_be(rng):
    X = rng.standard_normal((3, 4, 5, 6))
    assert [np.shares_memory(ring.unfold(X, k), X) for k in range(4)] == [True, False, True, False]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_nuclear_norm(rng, shape):
    X, alpha = rng.standard_normal(shape), rng.random(len(shape))
    assert ring.nuclear_norm(X, alpha) == pytest.approx(
        naive.ring_nuclear_norm(X, alpha), rel=1e-10
    )
    assert ring.nuclear_norm(X) == pytest.approx(ring.nuclear_norm(X, 1) / X.ndim)


@pytest.mark.parametrize("modes", [[1], [0, 2], [0, 1, 2]])
def test_group_norm_and_its_proximal_map(rng, modes):
    X, beta = 5 * rng.standard_normal((3, 4, 5)), np.array([6.0, 7.5, 9.0])
    parts = {k: cp.Variable(X.size) for k in modes}
    cost = sum(beta[k] * cp.sum(convex.group_norms(parts[k], X.shape, [k])) for k in modes)
    total = sum(parts.values())
    assert ring.group_norm(X, beta, modes) == pytest.approx(
        convex.minimum(cost, [total == X.ravel()]), rel=1e-5
    )
    convex.minimum(cost + cp.sum_squares(total - X.ravel()) / 2)
    S = ring.shrink_fibres(X, beta, modes)
    assert_allclose(S.ravel(), total.value, atol=2e-3)
    assert np.vdot(X - S, S) == pytest.approx(ring.group_norm(S, beta, modes), rel=1e-5)


def test_cores_to_tensor_matches_tensorly(rng):
    cores = [rng.standard_normal(shape) for shape in [(2, 5, 3), (3, 4, 1), (1, 3, 4), (4, 6, 2)]]
    assert_allclose(ring.cores_to_tensor(cores), tr_to_tensor(cores), atol=1e-12)


@pytest.mark.parametrize(
    ("shape", "rank"), [((20,) * 4, 2), ((20,) * 4, 8), ((7,) * 5, 3), ((20, 25, 30), 3)]
)
def test_fit_cores_finds_the_ring(shape, rank):
    X = make_ring_problem(shape, rank, random_state=1).clean
    for given in None, rank:
        cores = ring.fit_cores(X, given)
        assert TRTensor(cores).rank == (rank,) * (len(shape) + 1)
        assert naive.error(ring.cores_to_tensor(cores), X) < 1e-6


def test_fit_cores_finds_uneven_ranks(rng):
    X = ring.cores_to_tensor(
        [rng.standard_normal(shape) for shape in [(2, 14, 3), (3, 15, 4), (4, 13, 2), (2, 9, 2)]]
    )
    assert TRTensor(ring.fit_cores(X)).rank == (2, 3, 4, 2, 2)


@pytest.mark.parametrize("tol", [0.5, 1e-6])
def test_fit_cores_meets_its_tolerance_on_any_tensor(rng, tol):
    X = rng.standard_normal((9, 3, 8, 5))
    assert naive.error(ring.cores_to_tensor(ring.fit_cores(X, tol=tol)), X) <= tol


@pytest.mark.parametrize("imaginary", [0, 1j])
def test_subspace_iteration_and_its_proof(rng, imaginary):
    left, right = (
        rng.standard_normal(shape) + imaginary * rng.standard_normal(shape)
        for shape in [(400, 20), (20, 300)]
    )
    matrix = left @ right + 0.1 * rng.standard_normal((400, 300))
    exact = np.linalg.svdvals(matrix)
    values, vectors = leading_pairs(matrix, 20.0, 1e-6, np.empty((0, 300), matrix.dtype))
    assert_allclose(values, exact[:20])
    assert_allclose(np.linalg.norm(matrix @ vectors.conj().T, axis=0), exact[:20])
    assert exact[0] <= proven_norm(matrix, vectors, 0.0, 1e-6) <= exact[0] * (1 + 2e-6)
    assert proven_norm(matrix, vectors[1:], 0.0, 1e-6) is None
    assert leading_pairs(matrix, 0.5, 1e-6, vectors) is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: ring.unfold(X, 3), "k must be an axis"),
        (lambda X: ring.fold(X[0], 0, X.shape), "is 5 x 12"),
        (lambda X: ring.nuclear_norm(X, [1, 2]), "one per mode"),
        (lambda X: ring.shrink_fibres(X, 0), "tau must be"),
        (lambda X: ring.cores_to_tensor([X, X]), "in a ring"),
        (lambda X: ring.fit_cores(X, [2, 2]), "one per core"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((3, 4, 5)))
