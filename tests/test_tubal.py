import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastortd import tubal
from fastortd.tubal import t_product, transpose

SHAPES = [(5, 4), (4, 6, 1), (5, 3, 2), (4, 6, 5), (6, 4, 8), (3, 5, 4, 3), (60, 50, 9)]


@pytest.fixture(params=SHAPES, ids=str)
def A(request, rng):
    tensor = rng.standard_normal(request.param)
    tensor.flags.writeable = False
    return tensor


def rank_two(A):
    return t_product(A[:, :2], A[:2])


def test_t_product_is_circular_convolution(rng):
    A, B = rng.standard_normal((3, 4, 5)), rng.standard_normal((4, 2, 5))
    expected = [sum(A[:, :, j] @ B[:, :, (k - j) % 5] for j in range(5)) for k in range(5)]
    assert_allclose(t_product(A, B), np.stack(expected, axis=2), atol=1e-13)


def test_transpose_and_identity(A):
    assert_allclose(naive.slices(transpose(A)), naive.slices(A).conj().mT, atol=1e-12)
    assert_allclose(t_product(tubal.identity(len(A), *A.shape[2:]), A), A, atol=1e-13)


@pytest.mark.parametrize("rank", ["full", "skinny"])
def test_t_svd_factorises(A, rank):
    U, S, V = tubal.t_svd(rank_two(A), rank)
    assert S.shape[:2] == (A.shape[:2] if rank == "full" else (2, 2))
    assert_allclose(t_product(t_product(U, S), transpose(V)), rank_two(A), atol=1e-11)
    for Q in U, V:
        assert_allclose(
            t_product(transpose(Q), Q), tubal.identity(Q.shape[1], *A.shape[2:]), atol=1e-12
        )
    assert not S[~np.eye(*S.shape[:2], dtype=bool)].any()


def test_truncated_t_svd_is_the_best_approximation(A):
    U, S, V = tubal.t_svd(A, 2)
    least = np.sum(np.linalg.svdvals(naive.slices(A))[:, 2:] ** 2, axis=1).mean()
    assert np.sum((t_product(t_product(U, S), transpose(V)) - A) ** 2) == pytest.approx(least)


def test_norms_and_rank(A):
    assert tubal.nuclear_norm(A) == pytest.approx(naive.tubal_nuclear_norm(A), rel=1e-11)
    assert tubal.spectral_norm(A) == pytest.approx(np.linalg.svdvals(naive.slices(A)).max())
    assert tubal.tubal_rank(A) == min(A.shape[:2])
    assert tubal.tubal_rank(rank_two(A)) == 2
    assert tubal.tubal_rank(0 * A) == 0


def test_multi_rank_covers_every_frequency(A):
    tol = np.linalg.svdvals(naive.slices(A)).mean()
    expected = np.linalg.matrix_rank(naive.slices(A), tol=tol).reshape(A.shape[2:])
    np.testing.assert_array_equal(tubal.multi_rank(A, tol), expected)


def test_svt(A):
    tau = 0.5 * tubal.spectral_norm(A)
    L = tubal.svt(A, tau)
    assert_allclose(L, naive.from_slices(naive.svt(naive.slices(A), tau), A.shape[2:]), atol=1e-11)
    assert np.vdot(A - L, L) == pytest.approx(tau * tubal.nuclear_norm(L))


def test_shrink_lateral(A):
    tau, others = np.sqrt(A[:, 0].size), (0, *range(2, A.ndim))
    assert_allclose(tubal.shrink_lateral(A, tau), naive.shrink(A, others, tau), atol=1e-14)


def test_project_on_a_rank_deficient_tensor(A):
    onto = naive.slices(rank_two(A))
    expected = naive.from_slices(onto @ np.linalg.pinv(onto, 1e-10) @ naive.slices(A), A.shape[2:])
    assert_allclose(tubal.project(A, rank_two(A)), expected, atol=1e-10)


def test_float32_stays_float32(A):
    A = A.astype(np.float32)
    results = [
        tubal.svt(A, 1),
        tubal.shrink_lateral(A, 1),
        tubal.project(A, A),
        rank_two(A),
        *tubal.t_svd(A),
    ]
    assert {result.dtype for result in results} == {np.dtype(np.float32)}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda A: t_product(A, A), "needs shapes"),
        (lambda A: tubal.svt(A, -1), "tau must be"),
        (lambda A: tubal.svt(A * np.nan, 1), "NaN"),
        (lambda A: tubal.t_svd(A, 4), "rank=4"),
        (lambda A: tubal.t_svd(A, "thin"), "'full' or 'skinny'"),
        (lambda A: tubal.project(A, A[:2]), "differ only in axis 1"),
        (lambda A: tubal.nuclear_norm(A[0, 0]), "at least 2 axes"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((3, 4, 5)))
