def runnable() -> tuple[str, ...]:
    """The kernel builds that can run here, slowest first."""
