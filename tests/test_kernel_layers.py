"""The folders of `_ext` import only from those below them."""

import re
from pathlib import Path

EXT = Path(__file__).parents[1] / "_ext"
# From the bottom. The solvers on top may use all of these, but not each other.
LAYERS = [
    "simd", "runtime", "sums", "optimize", "families", "design", "objective", "starts", "rule",
    "fitting",
]  # fmt: skip


def test_no_import_runs_against_the_layers():
    """The .pxi files of the families and bindings are included above everything, so are free."""
    files = list(EXT.glob("*/*.pxd"))
    assert files
    upward = []
    for file in files:
        own = file.parent.name
        below = LAYERS[: LAYERS.index(own)] if own in LAYERS else LAYERS
        for folder in re.findall(r"^(?:from|cimport) (\w+)", file.read_text("utf-8"), re.MULTILINE):
            if folder not in (own, "libc", *below):
                upward.append(f"{own}/{file.name} imports {folder}")
    assert not upward
