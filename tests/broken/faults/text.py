"""Text and absent values that do not read back as they should, each in one field."""

import re
import unicodedata

from msgspec.structs import asdict, replace

from conformance import ValidationError
from tests.broken.bases import Memory, changed, each_leaf
from tests.broken.kinds import Kind
from tests.broken.registry import fault


@fault(Kind.NUL, "text.nul-held")
class NulStrippedFromError(Memory):
    """U+0000 is removed from a task's error."""

    async def _update_task(self, id, changes):
        changes = changed(changes, "error", lambda text: text.replace("\x00", ""))
        return await super()._update_task(id, changes)


@fault(Kind.NUL, "json.strings")
class NulStrippedFromEventData(Memory):
    """U+0000 is removed from the strings of an event's data."""

    async def _append_events(self, conversation_id, events, *rest):
        for event in events:
            event.data = each_leaf(event.data, str, lambda text: text.replace("\x00", ""))
        return await super()._append_events(conversation_id, events, *rest)


@fault(Kind.NUL, "text.nul-elsewhere")
class NulStrippedFromLabel(Memory):
    """U+0000 in a user's id is neither held nor refused, but removed."""

    async def save_file(self, **fields):
        fields = changed(fields, "user_id", lambda text: text.replace("\x00", ""), str)
        return await super().save_file(**fields)


@fault(Kind.NUL_ESCAPE, "text.nul-held")
class EscapeIsNotEscaped(Memory):
    """U+0000 is stored as U+0001 and `0`, and that pair itself is not escaped."""

    async def _insert_conversation(self, conversation):
        title = conversation.title and conversation.title.replace("\x010", "\x00")
        await super()._insert_conversation(replace(conversation, title=title))


@fault(Kind.NUL_ESCAPE, "json.strings")
class SpelledEscapeBecomesNul(Memory):
    """The six characters that spell U+0000 in JSON read back as U+0000."""

    async def _get_task_result(self, task_id):
        if result := await super()._get_task_result(task_id):
            result.metadata = each_leaf(result.metadata, str, lambda s: s.replace(r"\u0000", "\0"))
        return result


@fault(Kind.UNREADABLE, "text.lone-surrogate", raises="UnicodeEncodeError")
class SurrogateBreaksTheList(Memory):
    """A lone surrogate is accepted as content, and then the conversation cannot be listed."""

    async def create_message(self, *, content, **fields):
        if not (isinstance(content, str) and re.search("[\ud800-\udfff]", content)):
            return await super().create_message(content=content, **fields)
        message = await super().create_message(content="", **fields)
        self.notes[message.id] = message.content = content
        return message

    async def _get_message(self, id):
        message = await super()._get_message(id)
        return message and replace(message, content=self.notes.get(id, message.content))

    async def _list_messages(self, query):
        "".join(self.notes.values()).encode()
        return await super()._list_messages(query)


@fault(Kind.LONG_FIELD, "text.too-long")
class LongToolCallIdCut(Memory):
    """A `tool_call_id` is cut to fit its column."""

    async def create_message(self, **fields):
        fields = changed(fields, "tool_call_id", lambda text: text[:255], str)
        return await super().create_message(**fields)


@fault(Kind.LONG_FIELD, "text.lengths")
class TitleMeasuredInUtf16(Memory):
    """On update a title's length is counted as JavaScript counts it."""

    async def _update_conversation(self, id, changes, version):
        if len((changes.get("title") or "").encode("utf-16-le")) > 1000:
            raise ValidationError("the title is too long")
        return await super()._update_conversation(id, changes, version)


@fault(Kind.ALTERED, "text.exact")
class FileNameNormalised(Memory):
    """A file's name takes the composed form of Unicode, as on some file systems."""

    async def _insert_file(self, file, content):
        file.name = unicodedata.normalize("NFC", file.name)
        return await super()._insert_file(file, content)


@fault(Kind.ALTERED, "text.exact", "generated.text")
class InputTrimmed(Memory):
    """A task's input loses the white space around it."""

    async def _insert_task(self, task):
        task.input = task.input.strip()
        await super()._insert_task(task)


@fault(Kind.ALTERED, "updates.absent-values")
class EmptyUserKept(Memory):
    """A task's `user_id` of `""` stays `""`."""

    async def create_task(self, **fields):
        task = await super().create_task(**fields)
        return self._tasks.update(task.id, {"user_id": fields.get("user_id")})


@fault(Kind.ALTERED, "updates.absent-values")
class EmptyUsageIsNone(Memory):
    """`usage={}` is stored as NULL."""

    async def _put_task_result(self, result):
        result.usage = result.usage or None
        return await super()._put_task_result(result)


@fault(Kind.ALTERED, "updates.absent-values")
class ListedMessagesHaveEmptyFiles(Memory):
    """In a list, and only there, a message without files has `[]`."""

    async def _list_messages(self, query):
        rows = await super()._list_messages(query)
        return rows and ([replace(each, files=each.files or []) for each in rows[0]], rows[1])


@fault(Kind.WRONG_ANSWER, "tasks.comments")
class RecordsAreDicts(Memory):
    """A task's comments come back as plain dicts."""

    async def _get_task(self, id):
        task = await super()._get_task(id)
        return task and replace(task, comments=list(map(asdict, task.comments)))
