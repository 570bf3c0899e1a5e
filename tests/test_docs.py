"""Every example in the README, the docs and examples/ runs."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_its_links_hold(page):
    text = page.read_text("utf-8")
    exec(compile("\n".join(BLOCK.findall(text)), page.name, "exec"), {"__name__": "example"})
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()


def test_the_slides_pictures(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["slides.py"])
    selections = runpy.run_path(str(ROOT / "examples/slides.py"))["selections"]
    assert (selections["GIC"].model, selections["IC_B"].model) == (1, 3)
    assert (tmp_path / "slides.png").stat().st_size
