"""The drop-in, with TensorLy itself as the judge."""

import inspect

import numpy as np
import pytest
import tensorly
from tensorly.decomposition import robust_pca as original

from fastortd import compat


def corrupted(rng, shape):
    factors = [rng.standard_normal((size, 2)) for size in shape]
    clean = tensorly.cp_to_tensor((None, factors)) if len(shape) > 1 else factors[0][:, 0]
    return clean + 5 * (rng.random(shape) < 0.05)


def assert_same(X, accuracy=1e-8, reference=None, **options):
    options |= {"return_errors": True, "verbose": 0}
    *found, errors = compat.robust_pca(X, **options)
    *expected, expected_errors = original(X if reference is None else reference, **options)
    allowed = accuracy * np.linalg.norm(expected[0] + expected[1])
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.dtype == theirs.dtype and np.linalg.norm(ours - theirs) <= allowed
    assert abs(len(errors) - len(expected_errors)) <= 1
    assert max(abs(a - b) for a, b in zip(errors, expected_errors, strict=False)) <= allowed


def test_the_signature_is_tensorlys():
    ours, theirs = (inspect.signature(f).parameters.values() for f in (compat.robust_pca, original))
    assert [(p.name, p.default) for p in ours] == [(p.name, p.default) for p in theirs]


@pytest.mark.parametrize(
    "shape", [(30,), (40, 9), (12, 12), (14, 11, 9), (400, 4, 3), (5, 1, 6, 7)], ids=str
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_iter_max": 20, "learning_rate": 1.7, "reg_E": 0.2},
        {"n_iter_max": 150, "learning_rate": 1.3, "reg_E": 0.15, "reg_J": 0.8, "tol": -1},
        {"mu_init": 0.5, "mu_max": 3, "reg_E": 0.3, "n_iter_max": 60},
    ],
    ids=["defaults", "early", "tiny thresholds", "capped"],
)
def test_same_iterates(rng, shape, options):
    assert_same(corrupted(rng, shape), **options)


@pytest.mark.parametrize("kind", ["boolean", "weights", "broadcast"])
def test_masks(rng, kind):
    X, weights = corrupted(rng, (10, 9, 8)), rng.random((10, 9, 8))
    mask = {"boolean": weights > 0.2, "weights": weights, "broadcast": weights[0, :, :1] > 0.2}[
        kind
    ]
    assert_same(X, mask=mask, reg_E=0.4, n_iter_max=200)


def test_dtypes_and_what_trips_tensorly(rng):
    X, options = corrupted(rng, (10, 9, 8)), {"reg_E": 0.3, "learning_rate": 1.3, "n_iter_max": 45}
    assert_same(X.astype(np.float32), 1e-4, **options)
    assert_same(X + 1j * corrupted(rng, X.shape), **options)
    assert_same(X.astype(int).tolist(), reference=np.trunc(X), **options)
    mask = rng.random(X.shape) > 0.1
    assert_same(np.where(mask, X, np.nan), reference=X * mask, mask=mask, **options)


def test_the_printed_line(rng, capsys):
    X = corrupted(rng, (10, 9, 8))
    original(X, reg_E=0.3, n_iter_max=400)
    expected = capsys.readouterr().out
    assert len(compat.robust_pca(X, reg_E=0.3, n_iter_max=400)) == 2
    assert capsys.readouterr().out == expected != ""


def test_switching_over_and_back(monkeypatch):
    monkeypatch.setattr(compat, "robust_pca", lambda X, **_: "ours")
    X = np.eye(3)
    with compat.accelerated_tensorly():
        with compat.accelerated_tensorly():
            held = tensorly.decomposition.robust_pca
        assert tensorly.decomposition.robust_pca(X, verbose=0) == "ours"
        with monkeypatch.context() as other:
            other.setattr(tensorly, "get_backend", lambda: "pytorch")
            assert len(held(X, verbose=0)) == 2
    assert tensorly.decomposition.robust_pca is original and len(held(X, verbose=0)) == 2


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[1, np.nan]], {}, "NaN or infinity"),
        ([["a"]], {}, "text"),
        (np.eye(3), {"mask": np.ones(2)}, "mask has shape"),
        (np.eye(3), {"mu_init": 0}, "mu_init"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(ValueError, match=message):
        compat.robust_pca(X, **options)


@pytest.mark.parametrize("learning_rate", [1.1, 3, 1e3, 1e5])
@pytest.mark.parametrize("tol", [1e-6, 1e-3, 0.1])
def test_a_residual_that_drops_at_once_stops_at_the_same_iteration(rng, learning_rate, tol):
    X = rng.random((9, 8, 7))
    options = {"tol": tol, "learning_rate": learning_rate, "return_errors": True, "verbose": 0}
    found, expected = (solver(X, **options) for solver in (compat.robust_pca, original))
    assert len(found[2]) == len(expected[2])
    np.testing.assert_allclose(found[0], expected[0], atol=1e-7)
