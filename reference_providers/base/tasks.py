"""Tasks and their results: the public methods, and the hooks they store through."""

from collections.abc import Sequence
from datetime import datetime
from typing import get_args

from conformance.interface import (
    JsonArray,
    JsonObject,
    Order,
    OrderBy,
    Page,
    Task,
    TaskComment,
    TaskResult,
    TaskStatus,
)
from reference_providers.base import checks, stamps
from reference_providers.base.lifecycle import Lifecycle, not_found
from reference_providers.base.queries import UNBOUNDED, Changes, ListQuery, Rows, page_of

_STATUSES: tuple[TaskStatus, ...] = get_args(TaskStatus)


class Tasks(Lifecycle):
    async def _insert_task(self, task: Task) -> None:
        """Hook: store a new task."""
        raise self._missing("_insert_task")

    async def _get_task(self, id: str) -> Task | None:
        """Hook: the task, or `None`."""
        raise self._missing("_get_task")

    async def _list_tasks(self, query: ListQuery) -> Rows[Task]:
        """Hook: one page of the tasks that match, and how many match in all."""
        raise self._missing("_list_tasks")

    async def _update_task(self, id: str, changes: Changes) -> Task | None:
        """Hook: in one step apply `changes` and return the result; `None` if it is unknown."""
        raise self._missing("_update_task")

    async def _delete_task(self, id: str) -> None:
        """Hook: delete it and its result."""
        raise self._missing("_delete_task")

    async def _put_task_result(self, result: TaskResult) -> str | None:
        """Hook: store it, or replace all but the `id` of the task's present result.

        Return the id that it is stored under, or `None` if there is no such task.
        """
        raise self._missing("_put_task_result")

    async def _get_task_result(self, task_id: str) -> TaskResult | None:
        """Hook: the task's result, or `None`."""
        raise self._missing("_get_task_result")

    async def create_task(
        self,
        *,
        agent_id: str,
        input: str,
        user_id: str | None = None,
        conversation_id: str | None = None,
        callback_url: str | None = None,
        files: JsonArray | None = None,
        metadata: JsonObject | None = None,
    ) -> Task:
        self._require_connection()
        now = stamps.now()
        task = Task(
            id=stamps.new_id("task_"),
            agent_id=checks.required_text("agent_id", agent_id, checks.LABEL),
            user_id=checks.optional_text("user_id", user_id, checks.LABEL),
            conversation_id=_checked_conversation_label(conversation_id),
            status="pending",
            input=checks.text("input", input, checks.PROSE),
            callback_url=checks.optional_text("callback_url", callback_url, checks.URL),
            files=checks.json_array("files", files) or None,
            metadata=checks.json_object("metadata", metadata),
            created_at=now,
            updated_at=now,
        )
        await self._insert_task(task)
        return task

    async def get_task(self, id: str) -> Task | None:
        self._require_connection()
        id = checks.string("id", id)
        return await self._get_task(id) if checks.can_match(id) else None

    async def get_tasks(
        self,
        *,
        agent_id: str | None = None,
        user_id: str | None = None,
        conversation_id: str | None = None,
        status: TaskStatus | None = None,
        limit: int = 20,
        offset: int = 0,
        order_by: OrderBy = "created_at",
        order: Order = "desc",
    ) -> Page[Task]:
        self._require_connection()
        limit, offset = checks.count("limit", limit), checks.count("offset", offset)
        query = ListQuery(
            filters=checks.filters(
                agent_id=agent_id,
                user_id=user_id,
                conversation_id=conversation_id,
                status=None if status is None else checks.choice("status", status, _STATUSES),
            ),
            order_by=checks.order_by(order_by),
            descending=checks.descending(order),
            limit=min(limit, UNBOUNDED),
            offset=min(offset, UNBOUNDED),
        )
        if not all(map(checks.can_match, query.filters.values())):
            return page_of(([], 0), limit, offset)
        return page_of(await self._list_tasks(query), limit, offset)

    async def update_task(
        self,
        id: str,
        *,
        status: TaskStatus | None = None,
        conversation_id: str | None = None,
        started_at: datetime | None = None,
        completed_at: datetime | None = None,
        error: str | None = None,
        metadata: JsonObject | None = None,
        comments: Sequence[TaskComment] | None = None,
    ) -> Task:
        self._require_connection()
        id = checks.string("id", id)
        changes: Changes = {"updated_at": stamps.now()}
        if status is not None:
            changes["status"] = checks.choice("status", status, _STATUSES)
        if conversation_id is not None:
            changes["conversation_id"] = _checked_conversation_label(conversation_id)
        if started_at is not None:
            changes["started_at"] = checks.instant("started_at", started_at)
        if completed_at is not None:
            changes["completed_at"] = checks.instant("completed_at", completed_at)
        if error is not None:
            changes["error"] = checks.optional_text("error", error, checks.PROSE)
        if metadata is not None:
            changes["metadata"] = checks.json_object("metadata", metadata)
        if comments is not None:
            changes["comments"] = checks.records(
                "comments", comments, TaskComment, _checked_comment
            )
        if checks.can_match(id) and (updated := await self._update_task(id, changes)):
            return updated
        raise not_found("task", id)

    async def delete_task(self, id: str) -> None:
        self._require_connection()
        id = checks.string("id", id)
        if checks.can_match(id):
            await self._delete_task(id)

    async def create_task_result(
        self,
        *,
        task_id: str,
        content: str,
        files: JsonArray | None = None,
        metadata: JsonObject | None = None,
        usage: JsonObject | None = None,
    ) -> TaskResult:
        self._require_connection()
        result = TaskResult(
            id=stamps.new_id("taskres_"),
            task_id=checks.string("task_id", task_id),
            content=checks.text("content", content, checks.PROSE),
            files=checks.json_array("files", files) or None,
            metadata=checks.json_object("metadata", metadata),
            usage=None if usage is None else checks.json_object("usage", usage),
            created_at=stamps.now(),
        )
        if checks.can_match(result.task_id) and (stored_id := await self._put_task_result(result)):
            result.id = stored_id
            return result
        raise not_found("task", result.task_id)

    async def get_task_result(self, task_id: str) -> TaskResult | None:
        self._require_connection()
        task_id = checks.string("task_id", task_id)
        return await self._get_task_result(task_id) if checks.can_match(task_id) else None


def _checked_conversation_label(conversation_id: object) -> str | None:
    return checks.optional_text("conversation_id", conversation_id, checks.SHORT_LABEL)


def _checked_comment(comment: TaskComment) -> TaskComment:
    return TaskComment(
        id=checks.text("id", comment.id, checks.PROSE),
        task_id=checks.text("task_id", comment.task_id, checks.PROSE),
        role=checks.required_text("role", comment.role, checks.ROLE),
        content=checks.text("content", comment.content, checks.PROSE),
        metadata=checks.json_object("metadata", comment.metadata),
        created_at=checks.instant("created_at", comment.created_at),
    )
