"""One bad argument gets through, or one good one does not."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from conformance import StorageLimitError, ValidationError
from reference_providers.base import checks
from tests.broken.bases import Memory, changed
from tests.broken.kinds import Kind
from tests.broken.registry import fault


@fault(Kind.UNCHECKED, "arguments.not-a-str")
class OperatorAsFilter(Memory):
    """A dict given as a filter reaches the database as an operator."""

    async def get_tasks(self, **options):
        return await super().get_tasks(**changed(options, "user_id", lambda _: None, dict))


@fault(Kind.UNCHECKED, "arguments.not-a-str")
class IdMadeIntoText(Memory):
    """Whatever is given as a file's id goes through `str`."""

    async def delete_file(self, id):
        await super().delete_file(str(id))


@fault(Kind.UNCHECKED, "arguments.not-a-str")
class NumberAsError(Memory):
    """A task's error may be a number."""

    async def update_task(self, id, **fields):
        return await super().update_task(id, **changed(fields, "error", str, int))


@fault(Kind.UNCHECKED, "arguments.empty")
class EmptyMimeTypeGuessed(Memory):
    """An empty MIME type is replaced and not refused."""

    async def save_file(self, **fields):
        fields = changed(fields, "mime_type", lambda given: given or "text/plain", str)
        return await super().save_file(**fields)


@fault(Kind.UNCHECKED, "arguments.unknown-choice")
class AnyOtherOrderIsAscending(Memory):
    """Files are listed ascending for every order but "desc"."""

    async def list_files(self, conversation_id, *, order="asc", **options):
        order = "desc" if order == "desc" else "asc"
        return await super().list_files(conversation_id, order=order, **options)


@fault(Kind.UNCHECKED, "arguments.unknown-choice")
class EmptyStatusIsNoFilter(Memory):
    """The status `""` lists every task."""

    async def get_tasks(self, *, status=None, **options):
        return await super().get_tasks(status=None if status == "" else status, **options)


@fault(Kind.UNCHECKED, "arguments.not-a-count")
class TrueIsVersionOne(Memory):
    """A bool passes for an integer."""

    async def update_conversation_if(self, id, version, **fields):
        version = int(version) if isinstance(version, bool) else version
        return await super().update_conversation_if(id, version, **fields)


@fault(Kind.UNCHECKED, "arguments.not-a-count")
class NegativeOffsetClamped(Memory):
    """A negative offset counts as none."""

    async def get_messages(self, conversation_id, **options):
        options = changed(options, "offset", lambda offset: max(offset, 0), int)
        return await super().get_messages(conversation_id, **options)


@fault(Kind.UNCHECKED, "arguments.wrong-container")
class EmptyListAsMetadata(Memory):
    """`metadata or {}` comes before the check of its type."""

    async def create_task_result(self, *, metadata=None, **fields):
        return await super().create_task_result(metadata=metadata or {}, **fields)


@fault(Kind.UNCHECKED, "arguments.wrong-container")
class TextAsFiles(Memory):
    """`list(files)` makes a list of any text."""

    async def create_task(self, **fields):
        return await super().create_task(**changed(fields, "files", list, str))


@fault(Kind.UNCHECKED, "arguments.wrong-content")
class TextAsFileContent(Memory):
    """Text given as a file's content is encoded."""

    async def save_file(self, **fields):
        return await super().save_file(**changed(fields, "content", str.encode, str))


@fault(Kind.UNCHECKED, "arguments.bare-str")
class BareKeyIsItsLetters(Memory):
    """One key given without a list is read as its letters."""

    async def get_leases(self, keys):
        return await super().get_leases(list(keys) if isinstance(keys, str) else keys)


@fault(Kind.UNCHECKED, "arguments.ttl-type")
class SecondsAsTtl(Memory):
    """A renewal takes a number for a ttl."""

    async def renew_lease(self, **claim):
        claim = changed(claim, "ttl", lambda seconds: timedelta(seconds=seconds), int | float)
        return await super().renew_lease(**claim)


@fault(Kind.UNCHECKED, "arguments.not-a-time")
class NaiveCutOff(Memory):
    """A prune takes a time without a zone for UTC."""

    async def prune(self, before):
        if isinstance(before, datetime) and before.tzinfo is None:
            before = before.replace(tzinfo=UTC)
        return await super().prune(before)


@fault(Kind.WRONG_ERROR, "json.conversions")
class TupleOfToolCallsRefused(Memory):
    """Only a list will do for `tool_calls`."""

    async def create_message(self, **fields):
        if isinstance(fields.get("tool_calls"), tuple):
            raise ValidationError("tool_calls must be a list")
        return await super().create_message(**fields)


@fault(Kind.SIDE_EFFECT, "arguments.not-a-str")
class StatusSavedBeforeTheRestIsChecked(Memory):
    """An update writes one field and then refuses another."""

    async def update_task(self, id, **fields):
        if len(fields) > 1 and "status" in fields and id in list(self._tasks.rows):
            await super().update_task(id, status=fields["status"])
        return await super().update_task(id, **fields)


@fault(Kind.SIDE_EFFECT, "updates.refused-changes-nothing")
class RefusedMessageTouchesParent(Memory):
    """The conversation's time is set before the message is checked."""

    async def create_message(self, **fields):
        if (id := fields["conversation_id"]) in list(self._conversations.rows):
            now = datetime.now(UTC)
            self._last_activity[id] = now.replace(microsecond=now.microsecond // 1000 * 1000)
        return await super().create_message(**fields)


class SmallLimits(Memory):
    def capabilities(self):
        return replace(super().capabilities(), max_file_bytes=2**18, max_state_bytes=2**18)


@fault(Kind.CUT_OFF, "size.file-limit")
class FileOfExactlyTheLimitRefused(SmallLimits):
    """A file's size is compared with `>=`."""

    async def _insert_file(self, file, content):
        if file.size >= self.capabilities().max_file_bytes:
            raise StorageLimitError("the file is too large")
        return await super()._insert_file(file, content)


@fault(Kind.SIZE_GUARD, "size.file-limit")
class PurgedFilesKeepTheirSpace(Memory):
    """The total of stored bytes goes down on a delete, but not on a purge."""

    async def _purge_files(self, before, limit):
        total = self._content_bytes
        purged = await super()._purge_files(before, limit)
        self._content_bytes = total
        return purged


@fault(Kind.SIZE_GUARD, "size.state-limit")
class StateLimitOnlyAtCreation(SmallLimits):
    """A conditional update does not measure the state."""

    async def update_conversation_if(self, id, version, **fields):
        self._checked_state = lambda state: checks.json_object("state", state)
        try:
            return await super().update_conversation_if(id, version, **fields)
        finally:
            del self._checked_state


@fault(Kind.SIZE_GUARD, "size.state-limit")
class StateMeasuredInCharacters(SmallLimits):
    """A state is measured in characters and not in bytes."""

    def _checked_state(self, state):
        checked = checks.json_object("state", state)
        if len(str(checked)) > self.capabilities().max_state_bytes:
            raise StorageLimitError("the state is too large")
        return checked


@fault(Kind.SIZE_GUARD, "size.always-held")
class ResultsHold64KiB(Memory):
    """A result's content is in a column of 64 KiB."""

    async def _put_task_result(self, result):
        if len(result.content.encode()) >= 2**16:
            raise StorageLimitError("the result is too large")
        return await super()._put_task_result(result)


@fault(Kind.LONG_FIELD, "size.larger-records")
class HugeContentCut(Memory):
    """A message's text is cut at one mebibyte."""

    async def _insert_message(self, message):
        message.content = message.content[: 2**20]
        return await super()._insert_message(message)
