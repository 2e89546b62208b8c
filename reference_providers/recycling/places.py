"""Which place, such as a schema or a file, each store's data is in."""

import os
from contextlib import suppress
from dataclasses import dataclass

from conformance.interface import Store

_NOTE = "place"


@dataclass
class Tenancy:
    """One store, as one process knows it."""

    store: Store
    emptied: list[str]
    """The process's places that no store is using. The first is taken first."""
    place: str | None = None
    is_second_hand: bool = False
    """Whether this process took the place from `emptied`."""
    providers: int = 0
    disconnects: int = 0

    @property
    def is_noted(self) -> bool:
        """Whether any process has claimed a place for the store."""
        return self.place is not None or (self.store.directory / _NOTE).exists()

    def claim(self, new: str, *, even_if_shared: bool = False) -> str:
        """The store's place. The first caller, in whatever process, leaves a note of it.

        Providers that may race to connect first should meet a place that is really new, so only
        a store's sole provider takes an emptied one. Other processes have none to take.
        """
        if self.place is None:
            note = self.store.directory / _NOTE
            used = self.emptied[:1] if self.providers == 1 or even_if_shared else []
            draft = note.with_suffix(f".{os.getpid()}")
            draft.write_bytes(os.fsencode(used[0] if used else new))
            with suppress(FileExistsError):
                note.hardlink_to(draft)  # Appears whole, and only for one of several racers.
                self.is_second_hand = bool(used)
                del self.emptied[: len(used)]
            draft.unlink()  # Or a later draft would write through the link.
            self.place = os.fsdecode(note.read_bytes())
        return self.place


class Places:
    def __init__(self) -> None:
        self.emptied: list[str] = []
        self.owned: set[str] = set()
        """The places to remove at exit: the emptied ones, and those on their way there or out."""
        self._tenancies: dict[str, Tenancy] = {}

    def for_new_provider(self, store: Store) -> Tenancy:
        tenancy = self._tenancies.get(store.name)
        if tenancy is None or tenancy.store is not store:
            tenancy = self._tenancies[store.name] = Tenancy(store, self.emptied)
        tenancy.providers += 1
        return tenancy

    def forget(self, tenancy: Tenancy) -> None:
        self._tenancies.pop(tenancy.store.name, None)
