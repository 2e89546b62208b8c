"""The four paged lists behind one face: how to add a row, touch it, remove it and list them."""

from typing import Any, ClassVar, Self

from conformance.harness import samples
from conformance.harness.showing import show
from conformance.harness.tables.readings import page_of
from conformance.harness.trial import Trial
from conformance.harness.watching import Provider
from conformance.interface import Page


class Listing:
    method: ClassVar[str]
    default_limit: ClassVar[int]
    default_order: ClassVar[str]
    needs: ClassVar[tuple[str, ...]] = ()
    filters: ClassVar[tuple[str, ...]] = ()
    """The text filters. A list that has them also has `order_by`."""
    kind: ClassVar[str]

    def __init__(self, t: Trial) -> None:
        self.t = t
        self.parent: tuple[str, ...] = ()
        self._numbers: dict[str, int] = {}

    @classmethod
    async def open(cls, t: Trial) -> Self:
        listing = cls(t)
        await listing._start()
        return listing

    async def _start(self) -> None:
        """Store what the rows need, and a row that the list must not show."""

    async def _create(self, p: Provider, **given: Any) -> Any:
        return await getattr(samples, self.kind)(p, *self.parent, **given)

    async def add(self, through: Provider = None, **given: Any) -> str:
        """Rows are numbered from 1 as they are added, since ids tell a reader nothing."""
        id: str = (await self._create(through or self.t.provider, **given)).id
        self._numbers[id] = len(self._numbers) + 1
        return id

    async def touch(self, id: str) -> None:
        await self.t.provider.call(f"update_{self.kind}", id, metadata={"touched": "x" * 100})

    async def remove(self, id: str) -> None:
        await self.t.provider.call(f"delete_{self.kind}", id)

    async def page(self, through: Provider = None, **arguments: Any) -> Page[Any]:
        """The page, with each row's number in place of its record."""
        page = await (through or self.t.provider).call(self.method, *self.parent, **arguments)
        numbers = [self._numbers.get(row.id, f"the stranger {row.id}") for row in page.data]
        envelope = {name: getattr(page, name) for name in ("total", "limit", "offset", "has_more")}
        return Page(data=numbers, **envelope)

    async def check(self, matches: list[int], why: str = "", /, **arguments: Any) -> None:
        """The page that these arguments give must be their part of `matches`, whole and in
        order."""
        limit, offset = arguments.get("limit", self.default_limit), arguments.get("offset", 0)
        expected = page_of(matches, limit, offset)
        given = ", ".join(f"{name}={show(value, 60)}" for name, value in arguments.items())
        what = f"{self.method}({given}){why and ' '}{why}; rows are numbered as they were inserted"
        self.t.same(await self.page(**arguments), expected, what)

    async def check_both_ways(
        self, ascending: list[int], why: str = "", /, **arguments: Any
    ) -> None:
        await self.check(ascending, why, order="asc", **arguments)
        await self.check(ascending[::-1], why, order="desc", **arguments)


class Conversations(Listing):
    method, kind = "get_conversations", "conversation"
    default_limit, default_order = 20, "desc"
    filters = ("agent_id", "user_id")


class Tasks(Listing):
    method, kind = "get_tasks", "task"
    default_limit, default_order = 20, "desc"
    filters = ("agent_id", "user_id", "conversation_id")


class Messages(Listing):
    method, kind = "get_messages", "message"
    default_limit, default_order = 100, "asc"

    async def _start(self) -> None:
        for is_bystander in (True, False):
            self.parent = ((await samples.conversation(self.t.provider)).id,)
            if is_bystander:
                await self._create(self.t.provider)


class Files(Messages):
    method, kind = "list_files", "file"
    needs = ("file_index",)

    async def _create(self, p: Provider, **given: Any) -> Any:
        return await samples.file(p, conversation_id=self.parent[0], **given)

    async def touch(self, id: str) -> None:
        """A file has no update of its own."""


LISTINGS: dict[str, type[Listing]] = {
    listing.method: listing for listing in (Conversations, Messages, Files, Tasks)
}
