"""What the parts of the provider have in common."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from reference_providers.base import BaseStorageProvider, Changes
from reference_providers.mongodb import layout, steps
from reference_providers.mongodb.database import Database
from reference_providers.mongodb.values import Document, encode


class MongoStorage(BaseStorageProvider):
    """Two rules stand in for transactions.

    A child is written first and its parent looked for afterwards, while a delete removes the
    parent first and its children afterwards. Whichever way they race, one of them sees the other
    and removes the child. And every write runs in `Database.finish`, so that cancelling its
    caller never stops it halfway.
    """

    _db: Database

    async def _insert(self, collection: str, what: str, document: Document) -> None:
        await self._apply(steps.insert(collection, [encode(what, document)]))

    async def _apply(self, *plan: steps.Step) -> list[int]:
        return await self._db.finish(self._db.write(*plan))

    async def _change[Record: Struct](
        self,
        collection: str,
        where: Document,
        change: Document,
        read: Callable[[Document], Record],
        given: Changes,
        **options: Any,
    ) -> Record | None:
        """Apply `change`, made of `given`. The JSON values given are not fetched back."""
        known = {name: value for name, value in given.items() if isinstance(value, dict | list)}
        if known:
            options["fields"] = dict.fromkeys(layout.fields(known), 0)
        changed = await self._db.finish(self._db.modify(collection, where, change, **options))
        return None if changed is None else replace(read(changed), **known)
