"""Every example in the README, the docs and examples/ runs, and prints what its page shows.

An `output` block holds what the `python` block before it prints. `python tests/test_docs.py PAGE`
rewrites those of a page, and the pictures in docs/images that its examples save. Read the text
around them again afterwards.
"""

import contextlib
import io
import re
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import robic

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|output)\n(.*?)^```", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"(-?\d+\.\d+(?:e[-+]\d+)?)")


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def with_real_output(page):
    """Runs a page's examples, and returns its text with what they print."""
    scope, printed = {"__name__": "example"}, io.StringIO()

    def run(block):
        nonlocal printed
        if block[1] == "output":
            return f"```output\n{printed.getvalue()}```"
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(block[2], page.name, "exec"), scope)
        return block[0]

    return BLOCK.sub(run, page.read_text("utf-8"))


def words_and_numbers(text):
    """Kernel builds agree only to rounding, which can change a last digit and a column's width."""
    parts = NUMBER.split(text)
    return " ".join(parts[::2]).split(), [float(number) for number in parts[1::2]]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_prints_what_it_shows(page):
    shown_words, shown_numbers = words_and_numbers(page.read_text("utf-8"))
    words, numbers = words_and_numbers(with_real_output(page))
    assert words == shown_words
    assert numbers == pytest.approx(shown_numbers, rel=1e-3)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_hold(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", BLOCK.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^   (\w+)$", (ROOT / "docs/reference.rst").read_text(), re.MULTILINE)
    assert set(robic.__all__) - set(listed) == set()


def test_the_slides_pictures(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["slides.py"])
    selections = runpy.run_path(str(ROOT / "examples/slides.py"))["selections"]
    assert (selections["GIC"].model, selections["IC_B"].model) == (1, 3)
    assert (tmp_path / "slides.png").stat().st_size


if __name__ == "__main__":
    plt.switch_backend("agg")
    for path in [Path(name).resolve() for name in sys.argv[1:]]:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            path.write_text(text := with_real_output(path), "utf-8")
            for picture in Path().glob("*.png"):
                if f"](images/{picture})" in text:
                    shutil.copy(picture, ROOT / "docs/images")
