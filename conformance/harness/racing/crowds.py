"""Many records of one kind created at once, and the check that all of them are there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from conformance.harness import samples
from conformance.harness.racing.requests import Request, request
from conformance.harness.trial import Trial
from conformance.harness.watching import Provider
from conformance.interface import Conversation


@dataclass(frozen=True)
class Creates:
    """A conversation groups the records: as their parent, or by its title as their `agent_id`."""

    method: str
    fields: Callable[[Conversation, str], dict[str, Any]]
    listing: str
    listed_by: str

    def request(self, group: Conversation, n: int) -> Request:
        return request(self.method, **self.fields(group, f"number {n} of {group.title}"))

    async def listed(self, p: Provider, group: Conversation, **options: Any) -> Any:
        if self.listed_by == "agent_id":
            return await p.call(self.listing, agent_id=group.title, **options)
        return await p.call(self.listing, group.id, **options)


CREATES = {
    "conversations": Creates(
        "create_conversation",
        lambda group, text: {"agent_id": group.title, "title": text},
        "get_conversations",
        "agent_id",
    ),
    "messages": Creates(
        "create_message",
        lambda group, text: {"conversation_id": group.id, "role": "user", "content": text},
        "get_messages",
        "conversation_id",
    ),
    "files": Creates(
        "save_file",
        lambda group, text: {
            "conversation_id": group.id,
            "name": text,
            "mime_type": "text/plain",
            "content": text.encode(),
        },
        "list_files",
        "conversation_id",
    ),
    "tasks": Creates(
        "create_task",
        lambda group, text: {"agent_id": group.title, "input": text},
        "get_tasks",
        "agent_id",
    ),
}


async def check_created(
    t: Trial,
    kind: Creates,
    group: Conversation,
    made: Sequence[tuple[Request, Any]],
    readers: Sequence[Provider],
) -> None:
    what = f"{len(made)} calls of {kind.method} at once"
    records = {record.id: record for _, record in made}
    t.same(len(records), len(made), f"the number of different ids from {what}")
    is_file = kind.method == "save_file"
    for sent, record in made:
        given = {k: v for k, v in sent.kwargs.items() if not isinstance(v, bytes)}
        t.same({k: getattr(record, k) for k in given}, given, f"what one of {what} returned")
    if is_file:
        read = t.provider.get_file_content
        contents = await samples.in_bulk(len(made), lambda n: read(made[n][1].id))
        t.same(contents, [sent.kwargs["content"] for sent, _ in made], f"the contents of {what}")
        keys = {record.storage_key for record in records.values()}
        t.same(len(keys), len(made), f"the number of different storage keys from {what}")
        if not t.claims("file_index"):
            return

    listed = partial(kind.listed, group=group, limit=len(made) + 1)
    page = await listed(readers[0], order="asc")
    t.same(page.total, len(made), f"the total of {kind.listing} after {what}")
    t.same({each.id: each for each in page.data}, records, f"{kind.listing} after {what}")
    ids = [each.id for each in page.data]
    backwards = [each.id for each in (await listed(readers[-1], order="desc")).data]
    t.same(backwards, ids[::-1], f"the ids from {kind.listing} descending, after {what}")
    half = len(made) // 2
    rest = await kind.listed(readers[-1], group, order="asc", offset=half, limit=len(made))
    t.same([e.id for e in rest.data], ids[half:], f"the ids from offset={half}, after {what}")
