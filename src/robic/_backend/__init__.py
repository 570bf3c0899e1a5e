"""What everything stands on: the kernel build for this processor, and threads."""

from robic._backend.build import integral_table, kernels

__all__ = ["integral_table", "kernels"]
