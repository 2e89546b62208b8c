"""Our providers and their peers behind one small interface, all equally durable.

SQLite runs in WAL or its default journal with `synchronous=FULL`, PostgreSQL commits
synchronously, and every MongoDB client waits for the journal.
"""

import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sized
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import psycopg
from agents import SQLiteSession, set_tracing_disabled
from agents.extensions.memory import MongoDBSession, SQLAlchemySession
from google.adk.sessions import DatabaseSessionService
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from langchain_core.messages import HumanMessage
from langchain_mongodb import MongoDBChatMessageHistory
from langchain_postgres import PostgresChatMessageHistory
from pymongo import AsyncMongoClient, MongoClient
from sqlalchemy.ext.asyncio import create_async_engine

from ci.benchmarks.places import empty_place, provider_at
from ci.benchmarks.timing import Work

TEXT = ("The quick brown fox jumps over the lazy dog. " * 7)[:300]
# What our provider asks of a standalone server, which skips the journal wait for a majority.
_DURABLE: dict[str, Any] = {"w": 1, "journal": True}


@dataclass
class Thread:
    """One conversation in some store."""

    append: Work
    read_all: Callable[[], Awaitable[Sized]]
    read_newest: Callable[[], Awaitable[Sized]] | None


@dataclass
class Contender:
    new_thread: Callable[[], Awaitable[Thread]] | None = None
    create: Work | None = None


type Opener = Callable[[str, str, AsyncExitStack], Awaitable[Contender]]


async def _ours(backend: str, place: str, stack: AsyncExitStack) -> Contender:
    provider = await stack.enter_async_context(provider_at(backend, place))
    create = partial(provider.create_conversation, agent_id="bench", user_id="user")

    async def new_thread() -> Thread:
        id = (await create()).id

        async def read(**page: object) -> Any:
            return (await provider.get_messages(id, **page)).data

        return Thread(
            partial(provider.create_message, conversation_id=id, role="user", content=TEXT),
            partial(read, limit=1000),
            partial(read, limit=100, order="desc"),
        )

    return Contender(new_thread, create)


async def _openai_agents(backend: str, place: str, stack: AsyncExitStack) -> Contender:
    set_tracing_disabled(True)
    new_session: Callable[[str], Any]
    if backend == "postgres":
        engine = create_async_engine(_on_asyncpg(place), pool_size=12)
        stack.push_async_callback(engine.dispose)
        new_session = partial(SQLAlchemySession, engine=engine, create_tables=True)
    elif backend == "mongodb":
        client = await stack.enter_async_context(AsyncMongoClient[Any](place, **_DURABLE))
        new_session = partial(MongoDBSession, client=client, database=_database_of(place))
    else:
        new_session = partial(SQLiteSession, db_path=place)

    async def new_thread() -> Thread:
        session = new_session(uuid.uuid4().hex)
        if isinstance(session, SQLiteSession):
            stack.callback(session.close)
        await session.get_items()  # Its first call creates tables and indexes.
        return Thread(
            partial(session.add_items, [{"role": "user", "content": TEXT}]),
            session.get_items,
            partial(session.get_items, limit=100),
        )

    return Contender(new_thread)


async def _google_adk(backend: str, place: str, stack: AsyncExitStack) -> Contender:
    service: Any
    if backend == "sqlite":
        service = SqliteSessionService(place)
    else:
        service = await stack.enter_async_context(DatabaseSessionService(_on_asyncpg(place)))
    return Contender(create=partial(service.create_session, app_name="bench", user_id="user"))


async def _langchain_postgres(backend: str, place: str, stack: AsyncExitStack) -> Contender:
    async def new_thread() -> Thread:
        # It has no pool, so each conversation gets a connection.
        connection = await stack.enter_async_context(await psycopg.AsyncConnection.connect(place))
        await PostgresChatMessageHistory.acreate_tables(connection, "history")
        history = PostgresChatMessageHistory(
            "history", str(uuid.uuid4()), async_connection=connection
        )
        return Thread(
            lambda: history.aadd_messages([HumanMessage(TEXT)]), history.aget_messages, None
        )

    return Contender(new_thread)


async def _langchain_mongodb(backend: str, place: str, stack: AsyncExitStack) -> Contender:
    client = stack.enter_context(MongoClient[Any](place, **_DURABLE))

    async def new_thread() -> Thread:
        open_history = partial(
            MongoDBChatMessageHistory, None, uuid.uuid4().hex, _database_of(place), client=client
        )
        history = open_history()
        return Thread(
            lambda: history.aadd_messages([HumanMessage(TEXT)]),
            history.aget_messages,
            open_history(history_size=100).aget_messages,
        )

    return Contender(new_thread)


_PEERS: dict[str, dict[str, Opener]] = {
    "memory": {},
    "sqlite": {"google-adk": _google_adk},
    "postgres": {"google-adk": _google_adk, "langchain-postgres": _langchain_postgres},
    "mongodb": {"langchain-mongodb": _langchain_mongodb},
}


@asynccontextmanager
async def contenders(backend: str) -> AsyncIterator[dict[str, Contender]]:
    """Each in a database of its own on the same server. Ours is first."""
    openers = {"ours": _ours, "openai-agents": _openai_agents, **_PEERS[backend]}
    async with AsyncExitStack() as stack:
        yield {
            name: await opener(
                backend, await stack.enter_async_context(empty_place(backend)), stack
            )
            for name, opener in openers.items()
        }


def _on_asyncpg(url: str) -> str:
    return urlsplit(url)._replace(scheme="postgresql+asyncpg").geturl()


def _database_of(url: str) -> str:
    return urlsplit(url).path.lstrip("/")
