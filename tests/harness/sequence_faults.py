"""Providers whose faults take several calls to show, one for each kind of line in a snippet."""

from msgspec.structs import replace

from conformance import NotFoundError, ValidationError
from reference_providers import MemoryProvider, SQLiteProvider


class MessageBumpsVersion(MemoryProvider):
    async def create_message(self, **fields):
        message = await super().create_message(**fields)
        await self.update_conversation(message.conversation_id)
        return message


class ListsOnlyOneMessage(MemoryProvider):
    async def get_messages(self, conversation_id, **query):
        page = await super().get_messages(conversation_id, **query)
        return replace(page, data=page.data[:1])


class ShowsExpiredLeases(MemoryProvider):
    async def get_leases(self, keys):
        expired = await self.list_expired_leases()
        return await super().get_leases(keys) + [each for each in expired if each.key in keys]


def with_the_wrong_error(method):
    async def wrapper(*args, **kwargs):
        try:
            return await method(*args, **kwargs)
        except NotFoundError as error:
            raise ValidationError(str(error)) from None

    return wrapper


class RaisesTheWrongError(MemoryProvider):
    create_message = with_the_wrong_error(MemoryProvider.create_message)
    get_messages = with_the_wrong_error(MemoryProvider.get_messages)
    save_file = with_the_wrong_error(MemoryProvider.save_file)
    update_conversation = with_the_wrong_error(MemoryProvider.update_conversation)
    update_task = with_the_wrong_error(MemoryProvider.update_task)


class CrashesOnDeletedTasks(MemoryProvider):
    async def get_task_result(self, task_id):
        return await super().get_task_result((await self.get_task(task_id)).id)


class KeepsTasksInTheObject(SQLiteProvider):
    def __init__(self, store):
        super().__init__(store.directory / "data.db")
        self.own_tasks = set()

    async def create_task(self, **fields):
        task = await super().create_task(**fields)
        self.own_tasks.add(task.id)
        return task

    async def get_task(self, id):
        return await super().get_task(id) if id in self.own_tasks else None


class LosesTasksInARestart(KeepsTasksInTheObject):
    def capabilities(self):
        return replace(super().capabilities(), multi_instance=False)


class HidesTasksFromOtherObjects(KeepsTasksInTheObject):
    def capabilities(self):
        return replace(super().capabilities(), persistent=False)
