"""Start-up time and peak memory, each measured in a new process. Memory needs Linux."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from .common import header, main, row, timed

SMALL = "import fastortd, numpy; fastortd.{}().fit(numpy.random.rand{} + 9)"
NEW_SHAPE = """
import time, numpy
from fastortd import ORTPCA
ORTPCA(refine=False).fit(numpy.random.rand(70, 50, 40))
X, seconds = numpy.random.rand(90, 45, 77), []
for _ in range(4):
    start = time.perf_counter()
    ORTPCA(refine=False).fit(X)
    seconds.append(time.perf_counter() - start)
print(seconds[0] / numpy.median(seconds[1:]))
"""
PEAK = """
import time
from fastortd import *
from fastortd.datasets import *
def status(key):
    return next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if key in line)
X = {data}.X
{model}().fit(X[(slice(30),) * X.ndim].copy())
open("/proc/self/clear_refs", "w").write("5")
before, start = status("VmRSS"), time.perf_counter()
{model}().fit(X)
print(X.shape, X.nbytes >> 20, f"{{(status('VmHWM') - before) / X.nbytes:.1f}}x",
      f"{{time.perf_counter() - start:.1f}} s", sep=";")
"""


def _python(code, **environment):
    command = [sys.executable, "-W", "ignore", "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True).strip()


def startup(*_):
    """A new process that imports the library and fits, with an empty cache and then a full one."""
    header("estimator", "shape", "first ever", "afterwards")
    for model, shape in ("ORTPCA", (20, 12, 8)), ("ORTPCA", (60, 100, 40)), ("ORTRD", (40, 40, 40)):
        with tempfile.TemporaryDirectory() as cache:
            run = partial(_python, SMALL.format(model, shape), NUMBA_CACHE_DIR=cache)
            runs = [timed(run)[1] for _ in range(2)]
        row(model, shape, *(f"{seconds:.1f} s" for seconds in runs))
    print(f"\nThe first fit on a new shape takes {float(_python(NEW_SHAPE)):.2f} times a repeat.")


def memory(*_):
    """Peak memory of a default fit beyond its input, in input sizes."""
    header("estimator", "shape", "MiB", "extra memory", "time")
    for model, data in (
        (
            "ORTPCA",
            "make_collection((3000, 96, 96), 8, 0.1, replace=True, noise=0.02, random_state=0)",
        ),
        (
            "ORTPCA",
            "make_collection((150, 900, 200), 8, 0.1, replace=True, noise=0.02, random_state=0)",
        ),
        ("ORTRD", "make_ring_problem((56,) * 4, 3, (0, 2), 0.01, noise=0.01, random_state=0)"),
        (
            "ORTRD",
            "make_ring_problem((300, 300, 150), 3, (0, 2), 0.01, noise=0.01, random_state=0)",
        ),
    ):
        row(model, *_python(PEAK.format(model=model, data=data)).split(";"))


if __name__ == "__main__":
    main(__doc__, [startup, memory])
