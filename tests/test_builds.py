"""The kernel builds, and how one is chosen."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from robic._backend.build import BUILD
from robic._cpu import runnable

KERNEL_TESTS = [
    "vecmath", "reference", "contract", "lockstep", "dispersion", "hard_data", "random_inputs",
    "threads_forks_interrupts", "batch_inference", "dependence", "covariance", "curves",
    "densities", "sparse",
]  # fmt: skip


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("build", [name for name in runnable() if name != BUILD])
def test_other_builds_pass_the_kernel_tests(build):
    files = [str(Path(__file__).with_name(f"test_{name}.py")) for name in KERNEL_TESTS]
    result = python("-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *files, ROBIC_SIMD=build)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]


def test_the_environment_picks_a_build():
    show = ("-c", "import robic; robic.show_config()")
    slowest = runnable()[0]
    assert f"kernels: {slowest}" in python(*show, ROBIC_SIMD=slowest).stdout
    assert "ROBIC_SIMD='neon9' is not a kernel build" in python(*show, ROBIC_SIMD="neon9").stderr


def test_a_plain_fit_imports_nothing_heavy():
    script = "import robic, sys; robic.fit([1, 2, 3, 4, 5], [1, 3, 2, 5, 4.5]); print(*sys.modules)"
    loaded = {name.split(".")[0] for name in python("-c", script).stdout.split()}
    assert "robic" in loaded
    assert not loaded & {
        "scipy",
        "matplotlib",
        "formulaic",
        "sklearn",
        "pandas",
        "narwhals",
        "tqdm",
    }
