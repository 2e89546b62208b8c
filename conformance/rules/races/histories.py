"""Short concurrent histories, checked for linearizability."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import NamedTuple

from conformance.harness import Provider, Trial, rule, samples
from conformance.harness.copying import copied
from conformance.harness.racing.races import Race
from conformance.harness.racing.requests import Exchange, Request, request
from conformance.harness.racing.sequential import (
    LeaseKey,
    LeaseState,
    OneConversation,
    check_event_log,
)

_CALLERS = 4
_CALLS_EACH = 3


async def _history(
    race: Race,
    providers: Sequence[Provider],
    scripts: Sequence[Sequence[Request]],
    last_reads: Sequence[Request],
) -> list[Exchange]:
    """Race the scripts, and then read what they have left."""
    history: list[Exchange] = []

    async def play(script: Sequence[Request], p: Provider, actor: str) -> None:
        for each in script:
            history.append(await each.timed(p, actor))

    pairs = enumerate(zip(scripts, providers, strict=True), 1)
    await race.run(*(play(script, p, f"caller {n}") for n, (script, p) in pairs))
    await play(last_reads, providers[0], "reader")
    return history


def _random_scripts(draw: Callable[[int], Request]) -> list[list[Request]]:
    """`draw` is given a number that no other call of the history has."""
    return [
        [draw(caller * _CALLS_EACH + step + 1) for step in range(_CALLS_EACH)]
        for caller in range(_CALLERS)
    ]


def _lease_call(verb: str, key: str, owner: str, n: int) -> Request:
    ttl = timedelta(minutes=10 + n)
    return {
        "acquire": request("acquire_lease", key=key, owner=owner, ttl=ttl, data={"note": str(n)}),
        "renew": request("renew_lease", key=key, owner=owner, ttl=ttl),
        "release": request("release_lease", key=key, owner=owner),
        "cancel": request("mark_lease_cancel", key),
        "get": request("get_leases", [key]),
        "expired": request("list_expired_leases", prefix=key),
    }[verb]


async def _check_lease_history(
    t: Trial, race: Race, providers: list[Provider], start: str, scripts: list[list[Request]]
) -> None:
    """The key starts free, or with a live or an expired lease of the owner "a"."""
    key, state = _key(race), LeaseState()
    if start != "free":
        ttl = timedelta(milliseconds=1) if start == "expired" else timedelta(minutes=5)
        await samples.lease(t.provider, key=key, owner="a", ttl=ttl, data={"note": "first"})
        state = LeaseState("a", t.clock.now + ttl, "first")
        t.clock.advance(ms=1)
    reads = [_lease_call(verb, key, "", 0) for verb in ("get", "expired")]
    history = await _history(race, providers, scripts, reads)
    subject = "a free lease key" if start == "free" else f"the {start} lease of owner 'a'"
    LeaseKey(t, key).check(history, state, subject)


def _key(race: Race) -> str:
    return f"key-{race.number}."


@rule(
    "leases.pairs-at-once",
    """Two calls at once on one lease key act as if one came first. In particular, a cancel request
    is not lost to a renewal or to the owner's acquiring again, a released lease does not come
    back, only one of two releases returns true, and a reader finds a lease that is being renewed
    or acquired again.""",
    needs="leases",
    example="""
        await gather(p.renew_lease(key="k", owner="a"), p.mark_lease_cancel("k"))
        (await p.get_leases(["k"]))[0].cancel_requested  # True
    """,
    cases={
        "renew-cancel": ("renew", "cancel", "a"),
        "renew-release": ("renew", "release", "a"),
        "renew-renew": ("renew", "renew", "a"),
        "acquire-cancel": ("acquire", "cancel", "a"),
        "acquire-renew": ("acquire", "renew", "a"),
        "acquire-release": ("acquire", "release", "a"),
        "acquire-get": ("acquire", "get", "a"),
        "release-release": ("release", "release", "a"),
        "release-cancel": ("release", "cancel", "a"),
        "release-other-acquires": ("release", "acquire", "b"),
    },
)
async def pairs_at_once(t: Trial, pair: tuple[str, str, str], race_type: type[Race] = Race) -> None:
    """One of the calls reads the lease and then writes it, or writes and then reads its result.
    Make each call one conditional write that returns the row, or lock the key for all of it."""
    first, second, second_owner = pair
    race = await race_type.among(t, 2)
    for providers in race.rounds():
        key = _key(race)
        scripts = [[_lease_call(first, key, "a", 1)], [_lease_call(second, key, second_owner, 2)]]
        await _check_lease_history(t, race, providers, "live", scripts)


@rule(
    "concurrency.lease-history",
    """The operations on one lease key are linearizable: their results are those of some order in
    which each takes effect at one instant between its start and its return. Four callers making
    three calls each are tried, on a free, a live and an expired key.""",
    needs="leases",
    example="""
        await p.release_lease(key="k", owner="a")  # True, while others work on "k"
        await p.renew_lease(key="k", owner="a")  # None, unless "a" has acquired it since
    """,
    cases={start: start for start in ("free", "live", "expired")},
)
async def lease_history(t: Trial, start: str) -> None:
    """A call takes several steps, and another caller acts between them; or a read comes from a
    cache or a replica. Find the call that has no place in the timeline, and make it one step."""
    verbs = ("acquire",) * 3 + ("release", "release", "renew", "cancel", "get", "expired")
    race = await Race.among(t, _CALLERS)

    def draw(n: int) -> Request:
        return _lease_call(t.random.choice(verbs), _key(race), t.random.choice("aab"), n)

    for providers in race.rounds():
        await _check_lease_history(t, race, providers, start, _random_scripts(draw))


@rule(
    "concurrency.conversation-history",
    """The updates and reads of one conversation are linearizable: their results are those of some
    order in which each takes effect at one instant between its start and its return. Four
    callers making three calls each are tried.""",
    example="""
        await p.update_conversation(id, title="new")  # while others update its state
        (await p.get_conversation(id)).title  # "new"
    """,
)
async def conversation_history(t: Trial) -> None:
    """An update takes several steps, and another caller reads or writes between them; or a read
    comes from a cache or a replica. Make each update one write, and read what is committed."""
    race = await Race.among(t, _CALLERS)
    ids: list[str] = []

    def draw(n: int) -> Request:
        names = t.random.sample(("title", "metadata", "state"), t.random.randint(1, 2))
        fields = {name: str(n) if name == "title" else {"note": str(n)} for name in names}
        calls = [request("get_conversation", ids[-1])]
        calls.append(request("update_conversation", ids[-1], **fields))
        if t.claims("atomic_update"):
            version = t.random.randint(0, (n - 1) % _CALLS_EACH * 2)
            calls.append(request("update_conversation_if", ids[-1], version, **fields))
        return t.random.choice(calls)

    for providers in race.rounds():
        created = copied(await samples.conversation(t.provider))
        ids.append(created.id)
        reads = [request("get_conversation", created.id)]
        history = await _history(race, providers, _random_scripts(draw), reads)
        OneConversation(t, created).check(history)


class _Rival(NamedTuple):
    needs: str | None = None


@rule(
    "concurrency.conversation-pairs",
    """An update of a conversation is one step to a call beside it: a read sees all of its fields
    or none, and a conditional update neither overwrites a plain one nor is lost to it.""",
    example="""
        update = p.update_conversation(id, title="t", state=s)
        _, seen = await gather(update, p.get_conversation(id))
        (seen.title == "t") == (seen.state == s)  # True
    """,
    cases={
        "get_conversation": _Rival(),
        "update_conversation_if": _Rival(needs="atomic_update"),
    },
)
async def conversation_pairs(t: Trial, beside: _Rival) -> None:
    """The fields are written or read one by one, or one of the two kinds of update skips the
    lock that the other takes. Make each update one write."""
    race = await Race.among(t, 2)
    for providers in race.rounds():
        created = copied(await samples.conversation(t.provider))
        read = rival = request("get_conversation", created.id)
        if beside.needs:
            rival = request("update_conversation_if", created.id, 0, state={"note": "conditional"})
        fields = {"title": "plain", "metadata": {"note": "plain"}, "state": {"note": "plain"}}
        scripts = [[request("update_conversation", created.id, **fields)], [rival]]
        history = await _history(race, providers, scripts, [read])
        OneConversation(t, created).check(history)


@rule(
    "concurrency.event-history",
    """Appends of single events to one log are linearizable with `list`, and with the `last_seq` of
    `summary`: an append that has returned is seen by each read that starts later, and takes a
    lower number than each append that starts later. Four callers making three calls each are
    tried.""",
    needs="events",
    example="""
        [event] = await p.events.append(id, [NewEvent(type="a")])  # while others append
        event in (await p.events.list(id)).events  # True
    """,
    cases={"list": "events.list", "summary": "events.summary"},
)
async def event_history(t: Trial, method: str) -> None:
    """An append returns before its event is visible, or numbers come from a block that one object
    reserved earlier. Return only once this event and all lower ones can be read."""
    race = await Race.among(t, _CALLERS)
    ids: list[str] = []

    def read() -> Request:
        return request(method, ids[-1] if method == "events.list" else [ids[-1]])

    def draw(n: int) -> Request:
        append = request("events.append", ids[-1], [samples.event(type=f"event-{n}")])
        return append if n % _CALLS_EACH == 1 or t.random.random() < 0.3 else read()

    for providers in race.rounds():
        ids.append((await samples.conversation(t.provider)).id)
        history = await _history(race, providers, _random_scripts(draw), [read()])
        check_event_log(history)
