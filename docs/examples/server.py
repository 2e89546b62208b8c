"""A small agent server on `reference_providers.hosting`. Its agent echoes, one word at a time.

    pip install starlette uvicorn
    STORAGE_URL=sqlite:agent.db uvicorn --app-dir docs/examples server:app

It has no authentication: keep it on loopback.
"""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from typing import Annotated, Any

import msgspec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from conformance import (
    Conversation,
    NewEvent,
    NotFoundError,
    StorageError,
    StorageProvider,
    ValidationError,
    normalize_json,
)
from conformance.interface import Order
from reference_providers import from_url, hosting

MAX_JSON_BODY = 256 * 1024
SECONDS_A_WORD = 0.05


class NewConversation(msgspec.Struct, rename="camel"):
    agent_id: str
    title: str | None = None


class Turn(msgspec.Struct):
    message: str


class WindowQuery(msgspec.Struct):
    limit: int | None = None
    before: str | None = None
    after: str | None = None
    order: Order = "asc"


class UploadQuery(msgspec.Struct):
    name: str


class EventsQuery(msgspec.Struct):
    after: Annotated[int, msgspec.Meta(ge=0)] = 0


class Server:
    def __init__(self, provider: StorageProvider, lease_ttl: timedelta) -> None:
        self.provider = provider
        self.lease_ttl = lease_ttl
        self.limits = hosting.resolve_limits(provider)
        self.log = hosting.event_log(provider)

    async def create(self, request: Request) -> Response:
        new = await parse_body(request, NewConversation)
        created = await self.provider.create_conversation(agent_id=new.agent_id, title=new.title)
        return respond({"conversation": created}, 201)

    async def read(self, request: Request) -> Response:
        query = msgspec.structs.asdict(parse_query(request, WindowQuery))
        conversation = await self.find(request)
        window = await hosting.message_window(self.provider, self.limits, conversation.id, **query)
        page = {
            "limit": window.limit,
            "order": window.order,
            "hasMoreBefore": window.has_more_before,
            "hasMoreAfter": window.has_more_after,
        }
        return respond(
            {"conversation": conversation, "messages": window.messages, "messagesPage": page}
        )

    async def upload(self, request: Request) -> Response:
        length = request.headers.get("content-length")  # The HTTP server has checked its form.
        file = await hosting.save_upload(
            self.provider,
            self.limits,
            request.stream(),
            declared_size=None if length is None else int(length),
            name=parse_query(request, UploadQuery).name,
            mime_type=request.headers.get("content-type") or "application/octet-stream",
            conversation_id=request.path_params["id"],
        )
        return respond({"file": file}, 201)

    async def run(self, request: Request) -> Response:
        id, turn = request.path_params["id"], await parse_body(request, Turn)
        async with hosting.hold_conversation(self.provider, id, ttl=self.lease_ttl) as run:

            async def emit(type: str, **data: Any) -> None:
                await self.log.append(id, [NewEvent(type=type, data=data, run_id=run.id)])

            if run.taken_over:
                await emit("session.status_idle", stop_reason="interrupted")
            await self.provider.create_message(
                conversation_id=id, role="user", content=turn.message
            )
            await emit("session.status_running")
            words = []
            async for word in self.agent(id):
                if run.should_stop:
                    break
                words.append(word)
                await emit("agent.word", text=word)
            if run.lease_lost:
                raise hosting.ConversationBusyError("this run has lost the conversation")
            reply = await self.provider.create_message(
                conversation_id=id, role="assistant", content=" ".join(words)
            )
            reason = "cancelled" if run.cancel_requested else "end_turn"
            await emit("session.status_idle", stop_reason=reason)
        return respond({"message": reply, "stopReason": reason, "tookOver": bool(run.taken_over)})

    async def agent(self, conversation_id: str) -> AsyncIterator[str]:
        history = [each async for each in hosting.iter_history(self.provider, conversation_id)]
        for word in str(history[-1].content).split():
            await asyncio.sleep(SECONDS_A_WORD)
            yield word

    async def cancel(self, request: Request) -> Response:
        conversation = await self.find(request)
        return respond({"cancelled": await hosting.request_cancel(self.provider, conversation.id)})

    async def events(self, request: Request) -> Response:
        after = parse_query(request, EventsQuery).after
        conversation = await self.find(request)  # A stream that has begun cannot become a 404.
        events = hosting.follow_events(
            self.provider, self.log, conversation.id, after=after, until_idle=True
        )
        lines = (f"id: {event.seq}\ndata: {to_json(event)}\n\n" async for event in events)
        return StreamingResponse(lines, media_type="text/event-stream")

    async def find(self, request: Request) -> Conversation:
        conversation = await self.provider.get_conversation(request.path_params["id"])
        if conversation is None:
            raise NotFoundError("there is no such conversation")
        return conversation


def parse_query[T](request: Request, shape: type[T]) -> T:
    try:
        return msgspec.convert(dict(request.query_params), shape, strict=False)
    except msgspec.ValidationError as error:
        raise ValidationError(f"bad query: {error}") from None


async def parse_body[T](request: Request, shape: type[T]) -> T:
    body = await hosting.read_body(request.stream(), MAX_JSON_BODY)
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValidationError(f"bad body: {error}") from None


def to_json(value: object) -> str:
    return json.dumps(value, default=as_in_typescript, separators=(",", ":"))


def as_in_typescript(value: msgspec.Struct | datetime) -> object:
    """A record has camelCase names and no absent fields. Keys inside its JSON stay as they are."""
    if isinstance(value, datetime):
        return normalize_json(value)
    fields = msgspec.structs.asdict(value).items()
    return {camel_case(name): field for name, field in fields if field is not None}


def camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.capitalize, others))


def respond(body: object, status: int = 200) -> Response:
    return Response(to_json(body), status, media_type="application/json")


def respond_to_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, StorageError)
    # The details of a failure on our side, such as a host name, are not the client's business.
    message = str(error) if error.status_code < 500 else "storage is not available"
    return respond({"error": {"code": error.code, "message": message}}, error.status_code)


def create_app(provider: StorageProvider, lease_ttl: timedelta) -> Starlette:
    server = Server(provider, lease_ttl)

    @asynccontextmanager
    async def connected(app: Starlette) -> AsyncIterator[None]:
        await provider.connect()
        try:
            yield
        finally:
            await provider.disconnect()

    return Starlette(
        routes=[
            Route("/conversations", server.create, methods=["POST"]),
            Route("/conversations/{id}", server.read),
            Route("/conversations/{id}/files", server.upload, methods=["POST"]),
            Route("/conversations/{id}/runs", server.run, methods=["POST"]),
            Route("/conversations/{id}/cancel", server.cancel, methods=["POST"]),
            Route("/conversations/{id}/events", server.events),
        ],
        exception_handlers={StorageError: respond_to_error},
        lifespan=connected,
    )


app = create_app(
    from_url(os.environ.get("STORAGE_URL", "memory:")),
    timedelta(seconds=float(os.environ.get("LEASE_SECONDS", "60"))),
)
