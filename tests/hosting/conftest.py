import inspect
from importlib import import_module
from uuid import uuid4

import pytest

from conformance import Store
from tests.hosting.doubles import Flagless


async def _settled(result):
    return await result if inspect.isawaitable(result) else result


@pytest.fixture(autouse=True)
def patient_release(monkeypatch):
    """So that a lease is gone when its run ends, however slow the machine."""
    monkeypatch.setattr("reference_providers.hosting.lease_keeper._WAIT_FOR_RELEASE", 20)


@pytest.fixture(params=["memory", "sqlite", "postgres", "mongodb", "flagless"])
async def provider(request, tmp_path):
    """Each kind in turn, connected. `on(...)` in `tests.hosting.marks` narrows the choice."""
    store = Store(f"hosting_{uuid4().hex[:12]}", tmp_path)
    if request.param == "flagless":
        provider = Flagless()
    else:
        factory = import_module(f"reference_providers.{request.param}").factory
        provider = await _settled(factory(store))
    await provider.connect()
    yield provider
    await provider.disconnect()
    if store._drop_hook:
        await _settled(store._drop_hook())


@pytest.fixture
async def conversation(provider):
    """The id of an empty conversation."""
    return (await provider.create_conversation(agent_id="agent")).id
