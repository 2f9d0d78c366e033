"""The examples and the README's snippets, run as a user would."""

import re
import runpy
import shlex
from pathlib import Path

import matplotlib
import pytest

from fastortd.cli import main

ROOT = Path(__file__).parents[1]
PRINTED = {
    "destripe_indian_pines": r"found 2\d+ of 2266 stripes; dead columns: \[90\].*after: [01]\.\d%",
    "foreign_images": r"\[140, 141, .*, 149\].*zeros rejected: \d%.*digits rejected: (9\d|100)%",
    "sensor_gaps": r"noise 2\.0;.*filled to 0\.\d.*\[\[3, 10\], \[17, 31\], \[25, 44\]\]",
    "from_tensorly": r"same arrays: True.*recovered: True",
    "from_matlab": r"rank 5; all outliers found: True.*lambda: True",
}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(path, capsys):
    runpy.run_path(str(path))
    assert re.search(PRINTED[path.stem], capsys.readouterr().out, re.DOTALL)


def test_readme():
    for language, code in re.findall(
        r"```(\w+)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL
    ):
        if language == "python":
            exec(code, {})
            continue
        for line in code.splitlines():
            if line.startswith("fastortd "):
                assert main(shlex.split(line)[1:]) == 0
            else:
                assert line in (ROOT / ".ci/run").read_text()
    assert "\nfibre,,40,45," in Path("cube_cleaned/flagged.csv").read_text()


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))])
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
