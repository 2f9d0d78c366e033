import hashlib
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

# Numba's cache misses an edit to a kernel that another file calls, so key it on all of them.
_ROOT = Path(__file__).parents[1]
_SOURCES = b"".join(path.read_bytes() for path in sorted(_ROOT.glob("fastortd/kernels/*.py")))
_CACHE = _ROOT / ".pytest_cache" / f"numba-{hashlib.sha256(_SOURCES).hexdigest()[:12]}"
os.environ["NUMBA_CACHE_DIR"] = str(_CACHE)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)
