"""What one lease key, one conversation and one event log answer to calls made one at a time.

Each checks a concurrent history against those answers. The clock stands still during a history.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Self

from msgspec.structs import replace

from conformance.harness.racing.linearizability import check_linearizable
from conformance.harness.racing.requests import Exchange
from conformance.harness.trial import Trial
from conformance.interface import Conversation, Lease, LeaseAttempt


class LeaseState(NamedTuple):
    """The default is a free key. A lease's data is `{"note": note}`."""

    owner: str = ""
    expires_at: datetime | None = None
    note: str = ""
    cancel_requested: bool = False


@dataclass(frozen=True)
class LeaseKey:
    trial: Trial
    key: str

    def check(self, history: Sequence[Exchange], initial: LeaseState, subject: str) -> None:
        check_linearizable(history, initial, self._step, subject, describe=self._lease)

    def _step(self, state: LeaseState, call: Exchange) -> LeaseState | None:
        after, answer = self._answer(state, call.request.method, dict(call.request.kwargs))
        return after if self.trial.equal(call.result, answer) else None

    def _answer(
        self, state: LeaseState, method: str, given: dict[str, Any]
    ) -> tuple[LeaseState, object]:
        now, held = self.trial.clock.now, self._lease(state)
        live = held if held and now < held.expires_at else None
        expired = None if live else held
        is_owner = state.owner == given.get("owner")
        match method:
            case "acquire_lease" if live and not is_owner:
                return state, LeaseAttempt(lease=live)
            case "acquire_lease":
                flagged = bool(live) and state.cancel_requested
                won = LeaseState(given["owner"], now + given["ttl"], given["data"]["note"], flagged)
                lease: Any = self._lease(won)
                return won, LeaseAttempt(acquired=True, lease=lease, taken_over=expired)
            case "renew_lease" if live and is_owner:
                renewed = state._replace(expires_at=now + given["ttl"])
                return renewed, self._lease(renewed)
            case "renew_lease":
                return state, None
            case "release_lease":
                return LeaseState() if is_owner else state, is_owner
            case "mark_lease_cancel":
                return state._replace(cancel_requested=True) if live else state, bool(live)
            case "get_leases":
                return state, [live] if live else []
            case _:
                return state, [expired] if expired else []

    def _lease(self, state: LeaseState) -> Lease | None:
        if state.expires_at is None:
            return None
        return Lease(
            key=self.key,
            owner=state.owner,
            expires_at=state.expires_at,
            data={"note": state.note},
            cancel_requested=state.cancel_requested,
        )


class ConversationState(NamedTuple):
    """Its metadata and its state are `{"note": ...}`, or empty."""

    version: int = 0
    title: str | None = None
    metadata: str | None = None
    state: str | None = None

    def updated(self, given: dict[str, Any]) -> Self:
        texts = {name: value if name == "title" else value["note"] for name, value in given.items()}
        return self._replace(version=self.version + 1, **texts)


@dataclass(frozen=True)
class OneConversation:
    trial: Trial
    created: Conversation

    def check(self, history: Sequence[Exchange]) -> None:
        subject, initial = "a new conversation", ConversationState()
        check_linearizable(history, initial, self._step, subject, describe=self._conversation)

    def _step(self, state: ConversationState, call: Exchange) -> ConversationState | None:
        method = call.request.method
        if method == "update_conversation_if" and call.request.args[1] != state.version:
            return state if call.result is None else None
        if method != "get_conversation":
            state = state.updated(dict(call.request.kwargs))
        return state if self.trial.equal(call.result, self._conversation(state)) else None

    def _conversation(self, state: ConversationState) -> Conversation:
        return replace(
            self.created,
            version=state.version,
            title=state.title,
            metadata={"note": state.metadata} if state.metadata else {},
            state={"note": state.state} if state.state else {},
        )


def check_event_log(history: Sequence[Exchange]) -> None:
    no_events: tuple[str, ...] = ()
    check_linearizable(history, no_events, _event_log_step, "a new event log")


def _event_log_step(types: tuple[str, ...], call: Exchange) -> tuple[str, ...] | None:
    """The state is the type of each event so far. An append holds one event."""
    match call.request.method:
        case "events.append":
            types += (call.request.args[1][0].type,)
            fits = [(e.seq, e.type) for e in call.result] == [(len(types), types[-1])]
        case "events.list":
            fits = [(e.seq, e.type) for e in call.result.events] == list(enumerate(types, 1))
        case _:
            last_seqs = [each.last_seq for each in call.result.values()]
            fits = last_seqs == ([len(types)] if types else [])
    return types if fits else None
