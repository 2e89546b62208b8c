import pytest


def on(*kinds):
    """Run a test on these providers only."""
    return pytest.mark.parametrize("provider", kinds, indirect=True)


with_leases = on("memory", "sqlite", "postgres", "mongodb")
