"""Loads the fastest kernel build that the processor can run."""

import importlib
import os
import platform
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from robic._cpu import runnable

BUILD = os.environ.get("ROBIC_SIMD") or runnable()[-1]
if BUILD not in runnable():
    raise ImportError(
        f"ROBIC_SIMD={BUILD!r} is not a kernel build that this machine can run; "
        f"choose from {', '.join(runnable())}"
    )

if TYPE_CHECKING:
    from robic import _kernels as kernels
else:
    kernels = importlib.import_module(f"robic._kernels_{BUILD}")


@lru_cache(maxsize=256)
def integral_table(power: float) -> "kernels.Table":
    """The count families' table of log M at one power, shared by all calls."""
    return kernels.Table()


def show_config() -> None:
    """Print the kernel build in use and the versions that matter to a bug report.

    The environment variable ROBIC_SIMD picks another build: "baseline", "avx2" or "avx512".
    """
    from importlib.metadata import version

    print(f"robic {version('robic')}")
    print(f"kernels: {BUILD}")
    print(f"Python {platform.python_version()}, NumPy {np.__version__}, {platform.machine()}")
