import pytest

from conformance.harness.faults import settling
from conformance.rules.races import exits


@pytest.fixture
def short_waits(monkeypatch):
    """A fault that never heals would be given its full time to, in every run."""
    monkeypatch.setattr(settling, "SETTLING_SECONDS", 0.05)
    monkeypatch.setattr(exits, "SECONDS_TO_EXIT", 1)
