"""The factory hands out an emptied file, but hides no restart and no race to create one."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest

from conformance import Store
from conformance.harness import Lab, samples
from conformance.harness.factories import load_target
from conformance.harness.settings import Settings
from reference_providers.sqlite import factory

FACTORY = "reference_providers.sqlite:factory"


@pytest.fixture
def lab():
    with Lab(load_target(FACTORY), Settings()) as lab:
        yield lab


def file_of(provider):
    return Path(provider.raw._filename)


@pytest.mark.parametrize("size", [1, 5 << 20], ids=["emptied", "replaced"])
def test_the_next_store_has_none_of_the_data_and_a_small_file_is_reused(lab, size):
    with lab.trial() as t:
        used = file_of(t.provider)
        t.run(samples.family(t))
        t.run(samples.file(t.provider, content=bytes(size)))
    assert used.exists() == (size == 1)
    with lab.trial() as t:
        assert (file_of(t.provider) == used) == (size == 1)
        assert not any(t.run(samples.snapshot(t)).values())


def test_a_reused_file_that_has_gone_is_replaced(lab):
    with lab.trial():
        pass
    with lab.trial() as t:
        gone = file_of(t.provider)
        gone.unlink()
    with lab.trial() as t:
        assert file_of(t.provider) != gone
        t.run(samples.conversation(t.provider))


def test_a_store_that_is_dropped_on_another_loop_leaves_no_data_for_the_next(tmp_path_factory):
    async def use(store):
        async with factory(store) as provider:
            await provider.create_conversation(agent_id="a")
            return (await provider.get_conversations()).total

    with asyncio.Runner() as using, asyncio.Runner() as dropping:
        for n in range(4):
            store = Store(f"loops_{n}", tmp_path_factory.mktemp("store"))
            assert using.run(use(store)) == 1
            dropping.run(store._drop_hook())


def test_an_equal_store_object_leads_to_the_same_data(lab):
    async def total_through(store):
        async with factory(store) as provider:
            return (await provider.get_conversations()).total

    with lab.trial() as t:
        t.run(samples.conversation(t.provider))
        assert t.run(total_through(Store(t.store.name, t.store.directory))) == 1


def test_a_restart_closes_every_connection(lab):
    with lab.trial() as t:
        before = [each.raw._database for each in t.run(t.instances())]
        t.run(t.restart())
        assert not any(each.writer._accepting or each.reader._accepting for each in before)


def test_providers_made_before_any_connects_meet_a_new_file(lab):
    with lab.trial(connect=False) as t:
        other = t.run(t.another())
        assert file_of(other).parent == t.store.directory


@pytest.mark.parametrize("spec", [FACTORY, "reference_providers.sqlite:plain_factory"])
def test_a_run_leaves_no_file(spec, tmp_path):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    subprocess.run(
        [sys.executable, "-m", "pytest", f"--provider={spec}", "conformance::ids.unique"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(temporary)},
        capture_output=True,
        check=True,
    )
    assert list(temporary.iterdir()) == []
