import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import scipy.io
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from fastortd import ORTPCA, ORTRD, RobustDecomposition, Tiled, io, plot
from fastortd.cli import cleaning, main
from fastortd.datasets import make_collection, make_ring_problem

RING = make_ring_problem((30, 28, 20), 2, (0,), 0.02, noise=0.02, random_state=0)
FACES = make_collection((60, 20, 16), 2, 0.1, replace=True, noise=0.02, random_state=0)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("ring.npy", RING.X)
    np.save("faces.npy", FACES.X)


def rows(folder):
    with open(f"{folder}/flagged.csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_default_run(capsys):
    assert main(["ring.npy"]) == 0
    expected, (out, err) = ORTRD().fit(RING.X), capsys.readouterr()
    assert_array_equal(np.load("ring_cleaned/low_rank.npy"), expected.low_rank_)
    assert_array_equal(np.load("ring_cleaned/sparse.npy"), expected.sparse_)
    found = {
        (int(row["axis1"]), int(row["axis2"])) for row in rows("ring_cleaned") if not row["axis0"]
    }
    assert found == set(map(tuple, np.argwhere(RING.outliers[0])))
    assert np.asarray(Image.open("ring_cleaned/overview.png")).std() > 20
    lines = dict(line.split(maxsplit=1) for line in out.splitlines())
    assert lines["flagged"].endswith("11 fibres along axis 0")
    assert lines["rank"] == "4 x 4 x 4 by axis"
    assert float(lines["noise"]) == pytest.approx(RING.noise, rel=0.1)
    assert "Solving" in err


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("-m trpca -f mat", RobustDecomposition("tubal")),
        (
            "-m ring-fibres --modes 0 --noise 0.05 -f h5",
            RobustDecomposition("ring", "fibres", modes=[0], noise=0.05),
        ),
        (
            "-m rpca --lam 0.05 --sample-axis 2 -f tif",
            RobustDecomposition("matrix", outlier_weight=0.05, sample_axis=2),
        ),
        ("--lam 1 --tau 0.5 --no-refine -f zarr", ORTRD(1, 0.5, refine=False)),
        ("--route stream -f npy", Tiled()),
    ],
)
def test_options_reach_the_model(options, model):
    assert main(["ring.npy", "-q", "--no-picture", "-o", "a/b", *options.split()]) == 0
    found = io.load(f"a/b/low_rank.{options.split()[-1]}")
    assert_allclose(found, model.fit(RING.X).low_rank_, atol=1e-12)
    assert len(rows("a/b")) == len(model.findings()) > 0


@pytest.mark.parametrize("route", ["whole", "stream"])
def test_a_folder_of_images_names_its_outliers_as_text(route):
    Path("photos").mkdir()
    names = [f"={k}, é.png" if bad else f"{k}.png" for k, bad in enumerate(FACES.outliers)]
    for name, image in zip(names, FACES.X, strict=True):
        Image.fromarray((30_000 + 500 * image).astype(np.uint16)).save(f"photos/{name}")
    assert main(["photos", "-q", "--route", route]) == 0
    assert {row["file"] for row in rows("photos_cleaned")} == {f"'{n}" for n in names if "=" in n}


def test_a_large_file_is_streamed(monkeypatch, capsys):
    scarce = psutil.virtual_memory()._replace(available=10**6)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: scarce)
    assert main(["faces.npy", "-m", "ortpca", "--no-picture"]) == 0
    assert "FastORTPCA" in capsys.readouterr().out


def test_nothing_is_overwritten_unless_asked(capsys):
    command = ["ring.npy", "-q", "--no-picture", "-o", "."]
    Path("flagged.csv").write_text("mine")
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert Path("flagged.csv").read_text() == "mine"
    assert not Path("low_rank.npy").exists()
    assert main([*command, "--overwrite"]) == 0
    before = Path("low_rank.npy").read_bytes()
    assert main(["low_rank.npy", "-o", ".", "--overwrite"]) == 1
    assert Path("low_rank.npy").read_bytes() == before


def test_an_interrupted_run_leaves_nothing(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(cleaning, "summary", interrupt)
    assert main(["ring.npy", "-q"]) == 130
    assert sorted(path.name for path in Path().iterdir()) == ["faces.npy", "ring.npy"]


@pytest.mark.filterwarnings("default")
def test_running_out_of_iterations_has_its_own_status(capsys):
    assert main(["ring.npy", "-q", "--no-picture", "--max-iter", "2"]) == 3
    assert "warning: ORTRD stopped after 2" in capsys.readouterr().err
    assert Path("ring_cleaned/low_rank.npy").exists()


@pytest.mark.filterwarnings("default")
def test_without_matplotlib_the_rest_is_written(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert main(["ring.npy", "-q"]) == 0
    assert "fastortd[plot]" in capsys.readouterr().err
    assert len(list(Path("ring_cleaned").iterdir())) == 3


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("nope.mat", "no file"),
        ("two.mat", "b: 30 x 28 x 20"),
        ("ring.npy --tol -1", "tol must be"),
        ("ring.npy --picture-axes 1 1", "two different axes"),
        ("ring.npy -o faces.npy", "not a folder"),
    ],
)
def test_errors_are_one_message(capsys, command, message):
    scipy.io.savemat("two.mat", {"a": RING.X, "b": RING.X})
    assert main([*command.split(), "-q"]) == 1
    assert message in capsys.readouterr().err
    assert len(list(Path().iterdir())) == 3


def test_an_option_of_another_model_is_bad_usage(capsys):
    assert main(["ring.npy", "--rank", "3"]) == 2
    assert "--rank does not apply to --model ortrd" in capsys.readouterr().err


def test_results_of_an_earlier_run_are_pointed_out():
    command = ["ring.npy", "-q", "--no-picture", "--overwrite"]
    assert main(command) == 0
    with pytest.raises(UserWarning, match=r"still holds low_rank\.npy, sparse\.npy"):
        main([*command, "-f", "mat"])


def test_as_a_program():
    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "fastortd", *arguments], capture_output=True, text=True
        )

    assert run("ring.npy", "--list").stdout == "ring: 30 x 28 x 20 float64\n"
    assert run("ring.npy", "-m", "magic").returncode == 2


def test_pictures_show_the_damaged_slices_and_the_flagged_fibres():
    fit = ORTRD().fit(RING.X)
    shown = plot.parts(RING.X, fit.low_rank_, fit.sparse_, figure=Figure()).axes
    band = np.argmax(np.abs(fit.sparse_).sum(axis=(0, 1)) / np.abs(RING.X).sum(axis=(0, 1)))
    for axis, part in zip(shown, (RING.X, fit.low_rank_, fit.sparse_), strict=False):
        assert_array_equal(axis.images[0].get_array(), part[:, :, band])
    marks = plot.fibres(fit, figure=Figure()).axes[0].lines[0].get_xydata()
    assert {(y, x) for x, y in marks} == set(map(tuple, np.argwhere(fit.outliers_[0])))
    proven = plot.convergence(fit, figure=Figure()).axes[0].lines[1].get_ydata()
    assert proven[-1] == fit.gap_


def test_the_scores_picture_shows_the_worst_samples():
    X = np.moveaxis(FACES.X, 0, 1)
    fit = ORTPCA(sample_axis=1).fit(X)
    top, worst, *_ = plot.scores(fit, X, figure=Figure()).axes
    assert_array_equal(top.lines[1].get_xdata(), np.flatnonzero(FACES.outliers))
    assert top.lines[2].get_ydata()[0] == fit.threshold_
    assert_array_equal(worst.images[0].get_array(), FACES.X[fit.scores_.argmax()])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("shape", [(20, 15), (1, 20, 15), (8, 9, 10, 3), (6, 5, 4, 5, 4)], ids=str)
@pytest.mark.parametrize("model", ["ortpca", "trpca"])
def test_every_shape_gets_an_overview(rng, shape, model):
    np.save("odd.npy", np.where(rng.random(shape) < 0.02, np.nan, 5 + rng.random(shape)))
    assert main(["odd.npy", "-q", "-m", model, "--tol", "0.01"]) == 0
    assert np.asarray(Image.open("odd_cleaned/overview.png")).std() > 20
