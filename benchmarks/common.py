"""What the scripts share: their command line, real data, timing and tables."""

import argparse
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits


class Data:
    """Real tensors, each saved as `X` in NAME.npz; docs/benchmarks.md lists them."""

    def __init__(self, folder):
        self.folder = folder

    def __bool__(self):
        return self.folder is not None

    def __call__(self, name, key="X"):
        if not self:
            raise SystemExit(f"This part needs --data, a folder with {name}.npz")
        return np.load(self.folder / f"{name}.npz")[key].astype(float)


def main(description, parts):
    """Run the named parts of a script. Each takes the real data and a folder for pictures."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("part", nargs="+", choices=list(by_name))
    parser.add_argument("--data", type=Path, help="folder of real tensors")
    parser.add_argument("--pictures", type=Path, default=Path("."), help="where to save PNG files")
    arguments = parser.parse_args()
    for name in arguments.part:
        print(f"\n{by_name[name].__doc__}\n")
        by_name[name](Data(arguments.data), arguments.pictures)


def unit(X):
    return np.ascontiguousarray((X - X.min()) / (X.max() - X.min()))


def error(found, truth):
    return float(np.linalg.norm(found - truth) / np.linalg.norm(truth))


def geomean(values):
    return float(np.exp(np.mean(np.log(values))))


def timed(call, *arguments):
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def time_ours(call, *arguments):
    """The median of three runs after a warm-up."""
    runs = [timed(call, *arguments) for _ in range(4)]
    return runs[-1][0], float(np.median([seconds for _, seconds in runs[1:]]))


def time_peer(solver, *arguments):
    """One run, on whichever number of BLAS threads makes three iterations faster."""

    def trial(threads):
        with threadpool_limits(threads):
            return min(timed(solver, *arguments, 3)[1] for _ in range(2))

    with threadpool_limits(min((1, None), key=trial)):
        return timed(solver, *arguments)


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
