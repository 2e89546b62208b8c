"""Ctrl-C never strikes inside a provider that is about to finish, and still drops the store."""

import asyncio
import gc
import signal
import time

import pytest

from conformance.harness import Lab
from conformance.harness.factories import Target
from conformance.harness.settings import Settings
from reference_providers import MemoryProvider


def press():
    signal.raise_signal(signal.SIGINT)


async def finishes():
    press()
    await asyncio.sleep(0)


async def waits():
    press()
    await asyncio.sleep(60)


async def blocks():
    press()
    time.sleep(60)


async def is_pressed_twice():
    press()
    press()


@pytest.mark.parametrize(
    ("call", "steps"),
    [(finishes, ["finished"]), (waits, []), (blocks, []), (is_pressed_twice, [])],
)
def test_a_call_has_a_moment_to_finish(call, steps, caplog):
    seen = []

    async def rule():
        await call()
        seen.append("finished")

    lab = Lab(Target("memory", MemoryProvider), Settings())
    with pytest.raises(KeyboardInterrupt), lab, lab.trial() as t:
        t.run(rule())
    assert seen == steps
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    gc.collect()
    assert "<locals>.rule()" not in caplog.text, "asyncio complained of the rule's task"


def test_the_drop_hook_runs_after_ctrl_c_in_a_disconnect():
    dropped = []

    class Interrupted(MemoryProvider):
        async def _close(self):
            press()

    def factory(store):
        store.on_drop(lambda: dropped.append(store.name))
        return Interrupted()

    with pytest.raises(KeyboardInterrupt), Lab(Target("interrupted", factory), Settings()):
        pass
    assert len(dropped) == 1
