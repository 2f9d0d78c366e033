"""Threads, forks and interrupts. Each runs in its own process, since a failure kills it."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from fastortd import ORTPCA
from fastortd.datasets import make_collection

SETUP = """
import multiprocessing, numba, numpy as np
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info, threadpool_limits
from fastortd import ORTPCA, ORTRD
from fastortd.datasets import make_collection

DATA = [make_collection((90, 40, 16), 3, 0.2, noise=0.02, random_state=seed).X for seed in range(6)]
for X in DATA[1::2]:
    X[::7, ::5, 3] = np.nan

def fit(index):
    return (ORTPCA if index < 4 else ORTRD)().fit(DATA[index]).low_rank_
"""
THREADS_AND_FORKS = """
blas_threads = lambda: [p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"]
before, expected = blas_threads(), [fit(seed) for seed in range(6)]
with ThreadPoolExecutor(4) as pool:
    # The BLAS limit can lapse between two fits, which changes ORTRD's single-precision rounding.
    for found, alone in zip(pool.map(fit, range(6)), expected):
        assert np.linalg.norm(found - alone) <= 1e-4 * np.linalg.norm(alone)
    with threadpool_limits(1, "blas"):
        assert np.array_equal(list(pool.map(fit, range(6))), expected)
assert blas_threads() == before
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert np.array_equal(pool.map_async(fit, range(6)).get(120), expected)
print(numba.threading_layer())
"""
ENDLESS = """
fit(1)
X = np.random.default_rng(0).random((300, 100, 30))
X[0, 0, 0] = np.nan
ORTPCA(tol=1e-300, max_iter=10**9, verbose=True).fit(X)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and OpenMP")
@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_threads_and_forks_give_the_same_results(layer):
    environment = {**os.environ, "NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "2"}
    command = [sys.executable, "-c", SETUP + THREADS_AND_FORKS]
    assert (
        subprocess.check_output(command, env=environment, text=True, timeout=300).strip() == layer
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_stops_a_fit():
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    with subprocess.Popen(
        [sys.executable, "-c", handler + SETUP + ENDLESS], stderr=subprocess.PIPE
    ) as process:
        try:
            seen = b""
            while b"Solving: 0it" in seen[-60:] or b"it/s" not in seen:
                seen += (chunk := process.stderr.read1())
                assert chunk, seen
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_n_jobs_changes_nothing_and_blas_is_restored():
    X, before = make_collection((3000, 40), 3, noise=0.02, random_state=0).X, threadpool_info()
    np.testing.assert_array_equal(
        ORTPCA(n_jobs=1).fit(X).low_rank_, ORTPCA(n_jobs=64).fit(X).low_rank_
    )
    assert all(pool in threadpool_info() for pool in before)
