"""Mistakes in updating and deleting conversations, messages and tasks."""

from msgspec.structs import replace

from conformance import ValidationError
from reference_providers.base import stamps
from tests.broken.bases import Memory, changed
from tests.broken.kinds import Kind
from tests.broken.registry import fault


@fault(Kind.UPDATE, "updates.whole")
class StateMerged(Memory):
    """A conditional update merges the state into the old one."""

    async def _update_conversation(self, id, changes, version):
        if version is not None and (held := self._conversations.get(id)):
            changes = changed(changes, "state", lambda state: held.state | state)
        return await super()._update_conversation(id, changes, version)


@fault(Kind.UPDATE, "updates.empty-stays")
class UpdateDropsEmptyToolCalls(Memory):
    """An updated message is rebuilt with `tool_calls or None`."""

    async def _update_message(self, id, changes):
        updated = await super()._update_message(id, changes)
        return updated and replace(updated, tool_calls=updated.tool_calls or None)


@fault(Kind.UPDATE, "updates.absent-values")
class EmptyContentSkipped(Memory):
    """`if content:` decides whether a message's content is updated."""

    async def _update_message(self, id, changes):
        kept = {name: value for name, value in changes.items() if value or name != "content"}
        return await super()._update_message(id, kept)


@fault(
    Kind.UPDATE, "updates.given-fields", "updates.none-leaves", "conversations.due-follows-updates"
)
class UpdateClearsDeadline(Memory):
    """The default of `action_due_at` is `None`, which clears it."""

    async def update_conversation(self, id, *, action_due_at=None, **fields):
        return await super().update_conversation(id, action_due_at=action_due_at, **fields)


@fault(Kind.UPDATE, "updates.clearing")
class ErrorCannotBeCleared(Memory):
    """COALESCE keeps a task's error when `""` should clear it."""

    async def _update_task(self, id, changes):
        kept = {name: value for name, value in changes.items() if value or name != "error"}
        return await super()._update_task(id, kept)


@fault(Kind.UPDATE, "updates.none-leaves")
class EmptyUpdateIsARead(Memory):
    """An update of no field leaves `updated_at` alone."""

    async def _update_task(self, id, changes):
        return await super()._update_task(id, changes if len(changes) > 1 else {})


@fault(Kind.UPDATE, "tasks.status")
class CompletingStampsTheTask(Memory):
    """The status `completed` fills in `completed_at` unasked."""

    async def _update_task(self, id, changes):
        if changes.get("status") == "completed":
            changes.setdefault("completed_at", changes["updated_at"])
        return await super()._update_task(id, changes)


@fault(Kind.UPDATE, "updates.none-leaves")
class UpdatedAtNeverGoesBack(Memory):
    """`updated_at` takes the later of now and its old value."""

    async def _update_message(self, id, changes):
        if held := self._messages.get(id):
            changes["updated_at"] = max(changes["updated_at"], held.updated_at)
        return await super()._update_message(id, changes)


@fault(Kind.WRONG_ANSWER, "conversations.version")
class PlainUpdateKeepsVersion(Memory):
    """Only a conditional update raises the version."""

    async def _update_conversation(self, id, changes, version):
        updated = await super()._update_conversation(id, changes, version)
        if updated and version is None:
            return self._conversations.update(id, {"version": updated.version - 1})
        return updated


@fault(Kind.WRONG_ANSWER, "conversations.stale-version")
class VersionZeroMatchesAny(Memory):
    """`if version:` decides whether the version is checked."""

    async def _update_conversation(self, id, changes, version):
        return await super()._update_conversation(id, changes, version or None)


@fault(Kind.WRONG_ANSWER, "conversations.create")
class VersionsStartAtOne(Memory):
    """A new conversation has version 1."""

    async def _insert_conversation(self, conversation):
        conversation.version = 1
        await super()._insert_conversation(conversation)


@fault(Kind.SIDE_EFFECT, "conversations.version-only-updates")
class MessageRaisesVersion(Memory):
    """A new message touches its conversation through the ordinary update."""

    async def _insert_message(self, message):
        await self._update_conversation(message.conversation_id, {}, None)
        return await super()._insert_message(message)


@fault(Kind.WRONG_ANSWER, "messages.touch-conversation", "generated.sequences")
class MessageLeavesParentStale(Memory):
    """A new message does not set its conversation's `updated_at`."""

    async def _insert_message(self, message):
        stored = await super()._insert_message(message)
        self._last_activity.clear()
        return stored


@fault(Kind.TIME, "messages.one-time")
class ParentTouchedWithALaterTime(Memory):
    """The conversation's time is a second reading of the clock, not the message's."""

    async def _insert_message(self, message):
        if stored := await super()._insert_message(message):
            self._last_activity[message.conversation_id] = stamps.now()
        return stored


@fault(Kind.SIDE_EFFECT, "messages.leave-conversation")
class EditTouchesConversation(Memory):
    """Updating a message sets its conversation's `updated_at`."""

    async def _update_message(self, id, changes):
        if message := await super()._update_message(id, changes):
            self._last_activity[message.conversation_id] = message.updated_at
        return message


@fault(Kind.ALTERED, "messages.create", "updates.returns-what-is-read")
class ToolCallIdNotStored(Memory):
    """A column is missing from the INSERT of a message."""

    async def _insert_message(self, message):
        return await super()._insert_message(replace(message, tool_call_id=None))


@fault(Kind.ORPHANS, "ids.unknown")
class MessageNeedsNoConversation(Memory):
    """A message's conversation is not looked for."""

    async def _insert_message(self, message):
        if not await super()._insert_message(message):
            self._messages.put(message.id, message)
        return True


@fault(Kind.ORPHANS, "conversations.delete")
class EventCounterOutlivesConversation(Memory):
    """Deleting a conversation leaves its summary."""

    def _forget_events(self, conversation_id):
        self._trim_events(conversation_id, keep=0)


@fault(Kind.ORPHANS, "conversations.delete-many")
class DeleteSweepsOnePage(Memory):
    """Deleting a conversation removes only the first page of its messages."""

    async def _delete_conversation(self, id):
        rest = (await self.get_messages(id, offset=100, limit=10**6)).data
        await super()._delete_conversation(id)
        for message in rest:
            self._messages.put(message.id, message)


@fault(Kind.SIDE_EFFECT, "conversations.delete-nothing-else")
class DeleteTakesTasks(Memory):
    """A task's conversation is a foreign key that cascades."""

    async def _delete_conversation(self, id):
        await super()._delete_conversation(id)
        for task in (await self.get_tasks(conversation_id=id)).data:
            await self._delete_task(task.id)


@fault(Kind.ORPHANS, "messages.delete-keeps-files", "messages.delete-with-many-files")
class FilesPointAtDeletedMessage(Memory):
    """Deleting a message leaves its id in its files."""

    async def _delete_message(self, id):
        self._messages.remove(id)


@fault(Kind.ALTERED, "tasks.create")
class CallbackUrlNotStored(Memory):
    """A column is missing from the INSERT of a task."""

    async def _insert_task(self, task):
        await super()._insert_task(replace(task, callback_url=None))


@fault(Kind.WRONG_ERROR, "tasks.status")
class CancelledIsFinal(Memory):
    """A cancelled task cannot run again."""

    async def _update_task(self, id, changes):
        held = self._tasks.get(id)
        if held and held.status == "cancelled" and changes.get("status") == "running":
            raise ValidationError("the task was cancelled")
        return await super()._update_task(id, changes)


@fault(Kind.WRONG_ERROR, "tasks.conversation-is-a-label")
class TaskConversationChecked(Memory):
    """An update checks that a task's conversation exists."""

    async def _update_task(self, id, changes):
        if (label := changes.get("conversation_id")) and not self._has_conversation(label):
            raise ValidationError("no such conversation")
        return await super()._update_task(id, changes)


@fault(Kind.TIES, "tasks.comments")
class CommentsSortedByTime(Memory):
    """Comments are rows, read back by their time."""

    async def _update_task(self, id, changes):
        changes.get("comments", []).sort(key=lambda comment: comment.created_at)
        return await super()._update_task(id, changes)


@fault(Kind.ALTERED, "tasks.comments")
class CommentsKeyedById(Memory):
    """Two comments with one id are one."""

    async def _update_task(self, id, changes):
        changes = changed(changes, "comments", lambda all: [*{c.id: c for c in all}.values()])
        return await super()._update_task(id, changes)


@fault(Kind.UPDATE, "tasks.result-replaced")
class SecondResultTakesNewId(Memory):
    """A result is replaced by a delete and an insert."""

    async def _put_task_result(self, result):
        self._results.remove(result.task_id)
        return await super()._put_task_result(result)


@fault(Kind.UPDATE, "tasks.result-replaced")
class SecondResultKeepsUsage(Memory):
    """A result without usage keeps the usage of the one it replaces."""

    async def _put_task_result(self, result):
        if result.usage is None and (first := self._results.get(result.task_id)):
            result.usage = first.usage
        return await super()._put_task_result(result)


@fault(Kind.SIDE_EFFECT, "tasks.result")
class ResultTouchesTask(Memory):
    """A result sets its task's `updated_at`."""

    async def _put_task_result(self, result):
        self._tasks.update(result.task_id, {"updated_at": result.created_at})
        return await super()._put_task_result(result)


@fault(Kind.ORPHANS, "tasks.delete")
class ResultOutlivesTask(Memory):
    """Deleting a task leaves its result."""

    async def _delete_task(self, id):
        self._tasks.remove(id)


@fault(Kind.ORPHANS, "messages.delete")
class DeletedMessageStillCounted(Memory):
    """The count of messages is kept beside them, and a delete does not lower it."""

    async def _delete_message(self, id):
        if message := self._messages.get(id):
            self.notes[id] = message.conversation_id
        await super()._delete_message(id)

    async def _list_messages(self, query):
        rows = await super()._list_messages(query)
        return rows and (rows[0], rows[1] + [*self.notes.values()].count(query.conversation_id))


@fault(Kind.UPDATE, "updates.children-stay")
class UpdateIsAReplace(Memory):
    """A task is updated by INSERT OR REPLACE, whose delete cascades to the result."""

    async def _update_task(self, id, changes):
        self._results.remove(id)
        return await super()._update_task(id, changes)
