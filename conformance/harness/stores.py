"""One store's life: its providers, the check that it is empty, and its removal."""

import secrets
import shutil
import tempfile
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from conformance.harness.calls import CallLog
from conformance.harness.factories import Target, settled
from conformance.harness.outcomes import NotVerified, RuleFailure
from conformance.harness.showing import show
from conformance.harness.watching import Watched
from conformance.interface import Store
from conformance.interface.store import ContentCounter


class _LazyStore(Store):
    """Makes its folder when first asked for it: most factories never ask, and a disk is slow."""

    is_made = False

    @property
    def directory(self) -> Path:
        if not self.is_made:
            self.location.mkdir(mode=0o700, exist_ok=True)
            self.is_made = True
        return self.location

    @directory.setter
    def directory(self, location: Path) -> None:
        self.location = location


class OpenStore:
    def __init__(self, target: Target, log: CallLog, claimed: frozenset[str]) -> None:
        name = f"conformance_{secrets.token_hex(6)}"
        self.store = _LazyStore(name, Path(tempfile.gettempdir(), f"{name}_{secrets.token_hex(6)}"))
        self.providers: list[Watched] = []
        self.holds_real_data = False
        self.may_hold_real_data = False
        self._target, self._log, self._claimed = target, log, claimed
        self._counters: list[tuple[Watched, ContentCounter]] = []

    async def build(self) -> Watched:
        """Call the factory for one more provider on this store. It is not connected yet."""
        with self._log.call("factory") as call:
            raw = await self._target.build(self.store)
            call.result = type(raw)  # The object's own repr might hold a password.
        label = f"provider{len(self.providers) + 1}." if self.providers else ""
        provider = Watched(raw, self._log, self._claimed, label)
        provider.may_hold_real_data = self.may_hold_real_data
        self.providers.append(provider)
        if self.store._content_counter is not None:
            self._counters.append((provider, self.store._content_counter))
        self.store._content_counter = None
        return provider

    @property
    def counts_contents(self) -> bool:
        return any(provider.raw.is_connected() for provider, _ in self._counters)

    async def count_contents(self) -> int:
        for provider, counter in self._counters:
            if provider.raw.is_connected():
                with self._log.call("count_contents") as call:
                    call.result = count = await settled(counter())
                if not isinstance(count, int):
                    raise RuleFailure(
                        f"the function given to count_contents_with returned {show(count)}",
                        cause="`count_contents_with` counts no int",
                    )
                return count
        raise NotVerified("the factory does not call store.count_contents_with")

    def emptiness_probes(
        self, claimed: frozenset[str]
    ) -> dict[str, Callable[[], Coroutine[Any, Any, object]]]:
        """Each probe is true if it sees data."""
        provider = self.providers[0]

        async def rows(method: str) -> object:
            return (await provider.call(method)).data

        probes: dict[str, Callable[[], Coroutine[Any, Any, object]]] = {
            "conversations": lambda: rows("get_conversations"),
            "tasks": lambda: rows("get_tasks"),
        }
        if "leases" in claimed:
            probes["expired leases"] = provider.list_expired_leases
        if self._counters:
            probes["file contents"] = self.count_contents
        return probes

    @property
    def has_drop_hook(self) -> bool:
        return self.store._drop_hook is not None

    async def run_drop_hook(self) -> None:
        # The hook would wipe what the kit has just promised to leave alone.
        if self.store._drop_hook is not None and not self.holds_real_data:
            with self._log.call("on_drop"):
                await settled(self.store._drop_hook())

    def remove_directory(self) -> None:
        if self.store.is_made:
            shutil.rmtree(self.store.location, ignore_errors=True)
