"""Tasks and their results."""

from base64 import urlsafe_b64encode
from hashlib import sha256

from conformance.interface import Task, TaskResult
from reference_providers.base import Changes, ListQuery, Rows
from reference_providers.mongodb import indexes, layout, pages, steps
from reference_providers.mongodb.layout import TASK_RESULTS, TASKS, read_result, read_task
from reference_providers.mongodb.storage import MongoStorage


class MongoTasks(MongoStorage):
    async def _insert_task(self, task: Task) -> None:
        await self._insert(TASKS, "the task", layout.task_document(task))

    async def _get_task(self, id: str) -> Task | None:
        return await self._db.get(TASKS, {"_id": id}, read_task)

    async def _list_tasks(self, query: ListQuery) -> Rows[Task]:
        where = layout.fields(query.filters)
        ordering = pages.ordering_of(query, indexes.TASK_FILTERS)
        page, total = await pages.read_page(
            self._db, TASKS, where, ordering, query.offset, query.limit
        )
        return list(map(read_task, page)), total

    async def _update_task(self, id: str, changes: Changes) -> Task | None:
        fields = layout.fields(changes)
        if "comments" in fields:
            fields["comments"] = list(map(layout.comment_document, fields["comments"]))
        return await self._change(TASKS, {"_id": id}, {"$set": fields}, read_task, changes)

    async def _delete_task(self, id: str) -> None:
        await self._apply(
            steps.delete(TASKS, {"_id": id}), steps.delete(TASK_RESULTS, {"taskId": id})
        )

    async def _put_task_result(self, result: TaskResult) -> str | None:
        db, where = self._db, {"taskId": result.task_id}
        change = {
            "$set": layout.result_fields(result),
            "$setOnInsert": {"_id": _result_id(result.task_id)},
        }

        async def put() -> str | None:
            stored = await db.modify(TASK_RESULTS, where, change, upsert=True, fields={"_id": 1})
            if stored and await db.has(TASKS, {"_id": result.task_id}):
                return str(stored["_id"])
            await db.write(steps.delete(TASK_RESULTS, where))
            return None

        return await db.finish(put())

    async def _get_task_result(self, task_id: str) -> TaskResult | None:
        return await self._db.get(TASK_RESULTS, {"taskId": task_id}, read_result)


def _result_id(task_id: str) -> str:
    """As random as the task's id, but the same for racing writers: one wins with no index."""
    return "taskres_" + urlsafe_b64encode(sha256(task_id.encode()).digest()).decode()[:21]
