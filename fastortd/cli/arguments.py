"""The command line, and the estimator that it describes."""

import argparse
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..estimators.base import Decomposition
from ..estimators.fast import FastORTPCA
from ..estimators.ortpca import ORTPCA
from ..estimators.ortrd import ORTRD
from ..estimators.robust import RobustDecomposition
from ..family import LOW_RANK, OUTLIERS
from ..io import Stored

_NAMED = {"rpca": "matrix", "trpca": "tubal", "horpca": "tucker", "ttrpca": "train", "rtrc": "ring"}
_PAIRS = [f"{norm}-{kind}" for norm in LOW_RANK for kind in OUTLIERS]
_SETTINGS = "lam", "tau", "noise", "modes", "sample_axis", "rank", "false_alarm", "tol", "max_iter"
_DESCRIPTION = """\
Separate a tensor into its clean low-rank part and its outliers.

Reads .npy, .npz, .mat, .h5, .nc, .zarr, .tif, ENVI (.hdr) or a folder of images, and writes:
  low_rank.npy  the cleaned tensor          flagged.csv   what was flagged, worst first
  sparse.npy    the outlier part            overview.png  pictures of the result
"""
_EPILOGUE = f"""\
models:
  ortrd      stripes, dead lines, hot entries, noise and gaps (the default for a tensor)
  ortpca     whole samples that do not belong (the default for a folder of images)
  rpca       scattered bad entries in a matrix (the default for one)
  trpca, horpca, ttrpca, rtrc
             scattered bad entries, under the tubal, Tucker, train or ring norm
  NORM-KIND  any of {", ".join(LOW_RANK)} with {", ".join(OUTLIERS)}

examples:
  fastortd cube.mat
  fastortd photos/ --false-alarm 0.01
  fastortd stack.tif --model trpca --format tif --output cleaned

exit status:
  0 done, 1 failed, 2 bad usage, 3 written but not converged, 130 interrupted
"""


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "fastortd",
        "%(prog)s INPUT [options]",
        _DESCRIPTION,
        _EPILOGUE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('fastortd')}")
    add = parser.add_argument_group("input").add_argument
    add("input", type=Path, metavar="INPUT", help="a file, or a folder of images")
    add("-v", "--variable", metavar="NAME", help="which array, if the file has several")
    add("--list", action="store_true", help="list the file's variables, and stop")
    add("--byte-order", choices=["little", "big"], help="for an ENVI header that states none")

    add = parser.add_argument_group("model (axes count from 0)").add_argument
    add("-m", "--model", type=_model_name, help="see below")
    add("--sample-axis", type=int, metavar="AXIS", help="the axis of the samples (default 0)")
    add("--modes", type=int, nargs="+", metavar="AXIS", help="the axes that bad fibres run along")
    add("--noise", type=float, metavar="SIGMA", help="the noise's standard deviation, if known")
    add("--rank", type=int, help="ortpca: fix the tubal rank")
    add("--false-alarm", type=float, metavar="RATE", help="the chance of flagging something clean")
    add("--lam", type=float, help="the outliers' weight; for ortrd, the low-rank term's")
    add("--tau", type=float, help="ortrd: the outliers' weight")
    add("--no-refine", action="store_true", help="return the convex optimum as it is")
    add("--tol", type=float, help="the relative duality gap to reach (default 1e-4)")
    add("--max-iter", type=int, metavar="N", help="the most iterations to take")

    add = parser.add_argument_group("running").add_argument
    add(
        "--route",
        choices=["auto", "whole", "stream"],
        default="auto",
        help="stream samples or tiles; auto does if a whole fit needs over half the free memory",
    )
    add("--seed", type=int, default=0, help="for the streamed ortpca's random draw (default 0)")
    add("-j", "--jobs", type=int, metavar="N", help="threads (default: every core)")
    add("-q", "--quiet", action="store_true", help="show no progress")

    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", type=Path, metavar="FOLDER", help="default: NAME_cleaned, here")
    add("-f", "--format", choices=["npy", "mat", "h5", "tif", "zarr"], default="npy")
    add("--picture-axes", type=int, nargs=2, metavar="AXIS", help="the two axes of a picture")
    add("--no-picture", action="store_true", help="leave overview.png out")
    add("--overwrite", action="store_true", help="replace earlier results")
    return parser.parse_args(argv)


def estimator(arguments: argparse.Namespace, tensor: Stored, streamed: bool) -> Decomposition:
    is_matrix = sum(size > 1 for size in tensor.shape) < 3
    name = arguments.model or ("ortpca" if tensor.labels else "rpca" if is_matrix else "ortrd")
    settings: dict[str, Any] = {key: getattr(arguments, key) for key in _SETTINGS}
    settings |= {"n_jobs": arguments.jobs, "refine": False if arguments.no_refine else None}
    model: Decomposition
    if name == "ortpca":  # The labels must not depend on the route, so no clusters are taken in.
        model = FastORTPCA(clusters=False, random_state=arguments.seed) if streamed else ORTPCA()
    elif name == "ortrd":
        model = ORTRD()
    else:
        pair = (_NAMED[name], "entries") if name in _NAMED else name.split("-")
        first_long = next((k for k, size in enumerate(tensor.shape) if size > 1), 0)
        model = RobustDecomposition(*pair, sample_axis=first_long)
        settings |= {"outlier_weight": settings.pop("lam"), "refine": None}
    given = {key: value for key, value in settings.items() if value is not None}
    if foreign := sorted(given.keys() - model.get_params().keys()):
        option = foreign[0].replace("_", "-")
        raise argparse.ArgumentError(None, f"--{option} does not apply to --model {name}")
    return model.set_params(**given, verbose=not arguments.quiet)


def _model_name(text: str) -> str:
    if text.lower() not in ("ortrd", "ortpca", *_NAMED, *_PAIRS):
        raise argparse.ArgumentTypeError(f"there is no model {text!r}; --help lists them")
    return text.lower()
