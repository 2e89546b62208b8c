"""Mistakes in ordering, paging and filtering."""

import unicodedata
from fnmatch import fnmatchcase
from itertools import accumulate

from msgspec.structs import replace

from reference_providers.base import UNBOUNDED
from tests.broken.bases import Memory, changed
from tests.broken.kinds import Kind
from tests.broken.registry import fault


def everything(query, **changes):
    return replace(query, offset=0, limit=UNBOUNDED, **changes)


def paged(records, query):
    return records[query.offset :][: query.limit], len(records)


@fault(Kind.TIES, "lists.ties")
class TiesByRandomId(Memory):
    """Files of one millisecond are ordered by id."""

    async def _list_files(self, query):
        files, _ = await super()._list_files(everything(query))
        files.sort(key=lambda file: (file.created_at, file.id), reverse=query.descending)
        return paged(files, query)


@fault(Kind.TIES, "lists.ties")
class DescendingTiesAscend(Memory):
    """A stable sort in reverse leaves tied tasks in the order of insertion."""

    async def _list_tasks(self, query):
        tasks, _ = await super()._list_tasks(everything(query, descending=False))
        tasks.sort(key=lambda task: getattr(task, query.order_by), reverse=query.descending)
        return paged(tasks, query)


@fault(Kind.TIES, "lists.ties")
class UpdateMovesAmongTies(Memory):
    """An updated message is deleted and inserted again, so it comes last of its millisecond."""

    async def _update_message(self, id, changes):
        if message := await super()._update_message(id, changes):
            self._messages.remove(id)
            self._messages.put(id, message)
        return message


@fault(Kind.WRONG_ANSWER, "lists.by-created-at")
class OrderedByInsertionAlone(Memory):
    """Files are listed by row number, which is wrong once the clock has stepped back."""

    async def _list_files(self, query):
        files, _ = await super()._list_files(everything(query))
        files.sort(key=lambda file: self._files.rows[file.id].number, reverse=query.descending)
        return paged(files, query)


@fault(Kind.WRONG_ANSWER, "lists.by-updated-at")
class OrderByIgnoredWithFilter(Memory):
    """With a filter, tasks are always ordered by creation."""

    async def _list_tasks(self, query):
        ordered = replace(query, order_by="created_at") if query.filters else query
        return await super()._list_tasks(ordered)


@fault(Kind.WRONG_ANSWER, "lists.default-limit")
class TasksDefaultToFifty(Memory):
    """The default page of tasks has 50."""

    async def get_tasks(self, *, limit=50, **options):
        return await super().get_tasks(limit=limit, **options)


@fault(Kind.PAGE_EDGES, "lists.pages")
class FullPageMeansMore(Memory):
    """`has_more` is true whenever the page is full."""

    async def get_conversations(self, **options):
        page = await super().get_conversations(**options)
        return replace(page, has_more=len(page.data) == page.limit)


@fault(Kind.PAGE_EDGES, "lists.pages")
class TotalLostPastTheEnd(Memory):
    """The total rides on the rows, so an empty page has none."""

    async def _list_files(self, query):
        files, total = await super()._list_files(query)
        return files, total if files or not query.limit else 0


@fault(Kind.WRONG_ANSWER, "lists.filters-combine", "lists.filters-follow-updates")
class TotalIgnoresStatus(Memory):
    """The count of tasks leaves out one filter."""

    async def _list_tasks(self, query):
        others = {name: value for name, value in query.filters.items() if name != "status"}
        _, total = await super()._list_tasks(replace(query, filters=others))
        return (await super()._list_tasks(query))[0], total


@fault(Kind.LIMIT, "lists.pages")
class ZeroLimitIsTheDefault(Memory):
    """`limit or 100`."""

    async def _list_messages(self, query):
        return await super()._list_messages(replace(query, limit=query.limit or 100))


@fault(Kind.LIMIT, "lists.no-hidden-cap")
class HiddenPageOfAThousand(Memory):
    """The backend gives at most 1,000 messages, and nobody asks for the rest."""

    async def _list_messages(self, query):
        return await super()._list_messages(replace(query, limit=min(query.limit, 1000)))


@fault(Kind.LIMIT, "lists.pages", raises="OverflowError")
class LimitIn32Bits(Memory):
    """A limit is bound as a 32-bit integer."""

    async def _list_tasks(self, query):
        query.limit.to_bytes(4, signed=True)
        return await super()._list_tasks(query)


class MatchesUsers(Memory):
    """For mistakes in how a conversation's user is compared with the filter."""

    async def _list_conversations(self, query):
        others = dict(query.filters)
        if (wanted := others.pop("user_id", None)) is None:
            return await super()._list_conversations(query)
        found, _ = await super()._list_conversations(everything(query, filters=others))
        return paged([each for each in found if self.matches(each.user_id or "", wanted)], query)

    def matches(self, held, wanted):
        return held == wanted


@fault(Kind.FILTERS, "lists.filters-exact")
class FilterIsAPattern(MatchesUsers):
    """The filter is compared with LIKE."""

    def matches(self, held, wanted):
        return fnmatchcase(held, wanted.replace("_", "?").replace("%", "*"))


@fault(Kind.FILTERS, "lists.filters-exact")
class FilterIgnoresCase(MatchesUsers):
    """The column's collation ignores case."""

    def matches(self, held, wanted):
        return held.lower() == wanted.lower()


@fault(Kind.FILTERS, "lists.filters-exact")
class FilterIgnoresComposition(MatchesUsers):
    """The column's collation takes both spellings of an accent for one."""

    def matches(self, held, wanted):
        return unicodedata.normalize("NFC", held) == unicodedata.normalize("NFC", wanted)


@fault(Kind.FILTERS, "lists.filters-exact")
class EmptyFilterDropped(Memory):
    """`if conversation_id:` decides whether to filter."""

    async def get_tasks(self, **options):
        options = changed(options, "conversation_id", lambda text: text or None, str)
        return await super().get_tasks(**options)


@fault(Kind.FILTERS, "lists.filters-combine")
class SecondFilterReplacesFirst(Memory):
    """Given both, the user replaces the agent in the WHERE clause."""

    async def _list_conversations(self, query):
        if "user_id" in query.filters:
            query.filters.pop("agent_id", None)
        return await super()._list_conversations(query)


@fault(Kind.WRONG_ANSWER, "conversations.pinned-is-true")
class TruthyIsPinned(Memory):
    """Any true value of `pinned` pins."""

    async def _list_conversations(self, query):
        found, _ = await super()._list_conversations(everything(query, pinned_first=False))
        if query.pinned_first:
            found.sort(key=lambda each: not each.metadata.get("pinned"))
        return paged(found, query)


@fault(Kind.PAGE_EDGES, "conversations.pinned-first")
class PinnedWithinThePage(Memory):
    """The page is cut first, and its pinned rows are moved up afterwards."""

    async def _list_conversations(self, query):
        found, total = await super()._list_conversations(replace(query, pinned_first=False))
        if query.pinned_first:
            found.sort(key=lambda each: each.metadata.get("pinned") is not True)
        return found, total


@fault(Kind.CUT_OFF, "conversations.due")
class DueStrictlyBefore(Memory):
    """A deadline exactly at the cut-off is not due."""

    async def _list_conversations(self, query):
        found, _ = await super()._list_conversations(everything(query))
        if query.due_before:
            found = [each for each in found if each.action_due_at < query.due_before]
        return paged(found, query)


@fault(Kind.WRONG_ANSWER, "conversations.due-order")
class PinnedBeatsDue(Memory):
    """`pinned_first` still applies to a list of deadlines."""

    async def get_conversations(self, **options):
        page = await super().get_conversations(**options)
        if options.get("pinned_first"):
            page.data.sort(key=lambda each: each.metadata.get("pinned") is not True)
        return page


@fault(Kind.FILTERS, "conversations.due-order")
class DueIgnoresFilters(Memory):
    """A list of deadlines covers every agent and user."""

    async def _list_conversations(self, query):
        unfiltered = replace(query, filters={}) if query.due_before else query
        return await super()._list_conversations(unfiltered)


@fault(Kind.WRONG_END, "messages.cursor", "messages.cursor-in-long-history")
class BeforeGivesTheOldest(Memory):
    """A page before a cursor starts at the first message."""

    async def _list_messages(self, query):
        if not (query.cursor and query.descending):
            return await super()._list_messages(query)
        if (rows := await super()._list_messages(everything(query))) is None:
            return None
        oldest, total = paged(rows[0][::-1], query)
        return oldest[::-1], total


@fault(Kind.PAGE_EDGES, "messages.cursor")
class CursorIsATime(Memory):
    """A cursor stands for its time, so the rest of its millisecond is skipped."""

    async def _list_messages(self, query):
        if (rows := await super()._list_messages(everything(query))) is None:
            return None
        cursor = self._messages.get(query.cursor)
        return paged([m for m in rows[0] if not cursor or m.created_at != cursor.created_at], query)


@fault(Kind.WRONG_ERROR, "messages.foreign-cursor")
class ForeignCursorAccepted(Memory):
    """A cursor from another conversation gives an empty page."""

    async def _list_messages(self, query):
        rows = await super()._list_messages(query)
        return ([], 0) if rows is None and query.cursor in self._messages.rows else rows


@fault(Kind.UNCHECKED, "messages.both-cursors")
class BothCursorsAccepted(Memory):
    """Given both cursors, `before` wins."""

    async def get_messages(self, conversation_id, **options):
        if options.get("before"):
            options.pop("after", None)
        return await super().get_messages(conversation_id, **options)


@fault(Kind.UPDATE, "conversations.pin-follows-metadata")
class PinFixedAtCreation(Memory):
    """The pin has a column of its own, which no update sets."""

    async def _insert_conversation(self, conversation):
        self.notes[conversation.id] = conversation.metadata.get("pinned") is True
        await super()._insert_conversation(conversation)

    async def _list_conversations(self, query):
        found, _ = await super()._list_conversations(everything(query, pinned_first=False))
        if query.pinned_first:
            found.sort(key=lambda each: not self.notes[each.id])
        return paged(found, query)


@fault(Kind.LIMIT, "size.large-pages")
class OnlyTheFirstBatchIsRead(Memory):
    """A page ends where the database's first reply does, at 16 MiB."""

    async def _list_messages(self, query):
        if rows := await super()._list_messages(query):
            sizes = accumulate(len(self._messages.rows[each.id].packed) for each in rows[0])
            del rows[0][sum(size <= 2**24 for size in sizes) or 1 :]
        return rows


@fault(Kind.ALTERED, "lists.whole-records")
class DueListLeavesOutState(Memory):
    """The query for deadlines selects fewer columns."""

    async def _list_conversations(self, query):
        found, total = await super()._list_conversations(query)
        return [replace(each, state={}) if query.due_before else each for each in found], total


@fault(Kind.ALTERED, "lists.whole-records")
class CursorPageLeavesOutToolCalls(Memory):
    """The query for a cursor selects fewer columns."""

    async def _list_messages(self, query):
        rows = await super()._list_messages(query)
        for message in rows[0] if rows and query.cursor else ():
            message.tool_calls = None
        return rows


@fault(Kind.FILTERS, "lists.filters-combine")
class RecentTasksIgnoreTheUser(Memory):
    """The query by `updated_at` leaves out one filter."""

    async def _list_tasks(self, query):
        if query.order_by == "updated_at":
            query.filters.pop("user_id", None)
        return await super()._list_tasks(query)
