"""Several callers on one lease key."""

from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from conformance.harness import Provider, Trial, rule, samples, show
from conformance.harness.racing.contests import ask_for, expired_leases, judge_askers
from conformance.harness.racing.races import CROWD, Race
from conformance.interface import Lease

_SHORT, _LONG = timedelta(milliseconds=5), timedelta(minutes=10)


@rule(
    "leases.one-winner",
    """When twelve owners ask for one key at once, whether it is new or holds an expired lease
    (even one of their own), exactly one acquires it. The eleven others get the winner's lease,
    and the winner alone gets the expired lease as `taken_over`.""",
    needs="leases",
    example="""
        asks = [p.acquire_lease(key="k", owner=f"owner-{n}") for n in range(12)]
        sum(attempt.acquired for attempt in await gather(*asks))  # 1
    """,
    cases={"new-key": None, "expired-key": "former", "own-expired-key": "asker-2"},
)
async def one_winner(t: Trial, former_owner: str | None, race_type: type[Race] = Race) -> None:
    """Acquire reads the key and then writes it, or guards the two with a lock that only its own
    object sees. Decide in one conditional write, or under a lock in the database; a row lock
    does not cover a row that is not there yet."""
    race = await race_type.among(t, CROWD)
    for providers in race.rounds():
        key = f"key-{race.number}"
        expired = (await expired_leases(t, [key], former_owner))[0] if former_owner else None
        attempts = await race.run(*(ask_for(key, n).send(p) for n, p in enumerate(providers)))
        held = judge_askers(t, key, attempts, expired)
        t.same(await t.provider.get_leases([key]), [held], "get_leases after twelve askers")


@rule(
    "leases.extend-or-take-over",
    """When a lease expires while its owner is renewing it or acquiring it again, and another
    owner asks for it then, exactly one of the two succeeds, and that one holds it afterwards.""",
    needs="leases",
    example="""
        renewed, attempt = await gather(  # the lease expires meanwhile
            p.renew_lease(key="k", owner="a"), p.acquire_lease(key="k", owner="b"))
        (renewed is not None) != attempt.acquired  # True
    """,
    cases={"renew_lease": "renew_lease", "acquire_lease": "acquire_lease"},
)
async def extend_or_take_over(t: Trial, method: str) -> None:
    """The owner is checked in one step and the expiry written in another, or the takeover does
    not check again that the lease is still expired. Put each condition in the write itself."""
    race = await Race.among(t, 2)
    for p, q in race.rounds():
        key = f"key-{race.number}"
        await samples.lease(p, key=key, owner="holder", ttl=_SHORT)
        extended, attempt = await race.run(
            p.call(method, key=key, owner="holder", ttl=_LONG), _take_over(t, q, key)
        )
        if bool(extended) == attempt.acquired:
            t.fail(
                f"the holder's {method} and a takeover both {'won' if extended else 'lost'}",
                expected="exactly one of them to succeed",
                actual=f"{show(extended)} and {show(attempt)}",
            )
        held = getattr(extended, "lease", extended) if extended else attempt.lease
        what = f"after the holder's {method} raced a takeover"
        t.same(held.owner, "holder" if extended else "taker", f"the winner's lease {what}")
        t.same(attempt.lease, held, f"the lease that the taker was told of {what}")
        t.same(await p.get_leases([key]), [held], f"get_leases {what}")


@rule(
    "leases.takeover-stands",
    """A release by the former owner, or a cancel request, that races the takeover of a lease
    as it expires never undoes the takeover: the taker holds the key afterwards, flagged only if
    `mark_lease_cancel` returned true and did not flag the former lease.""",
    needs="leases",
    example="""
        await gather(p.release_lease(key="k", owner="a"), p.acquire_lease(key="k", owner="b"))
        (await p.get_leases(["k"]))[0].owner  # "b", if a's lease had expired
    """,
    cases={"release_lease": "release_lease", "mark_lease_cancel": "mark_lease_cancel"},
)
async def takeover_stands(t: Trial, method: str, race_type: type[Race] = Race) -> None:
    """The call reads the lease and later deletes or rewrites it by key alone. Name the owner, or
    the expiry, in the write's own condition, and write only the field that changes."""
    race = await race_type.among(t, 2)
    for p, q in race.rounds():
        key = f"key-{race.number}"
        await samples.lease(p, key=key, owner="holder", ttl=_SHORT)
        is_release = method == "release_lease"
        act = p.release_lease(key=key, owner="holder") if is_release else p.mark_lease_cancel(key)
        did, attempt = await race.run(act, _take_over(t, q, key))
        what = f"a takeover that raced {method}"
        taken = Lease(key=key, owner="taker", expires_at=t.clock.now + _LONG)
        t.same((attempt.acquired, attempt.lease), (True, taken), f"(acquired, lease) of {what}")
        former, stored = attempt.taken_over, await p.get_leases([key])
        t.same(former is None, is_release and did, f"whether {what} found the key free")
        may_be_flagged = did and former is not None and not former.cancel_requested
        if not (may_be_flagged and t.equal(stored, [replace(taken, cancel_requested=True)])):
            t.same(stored, [taken], f"get_leases after {what}")


async def _take_over(t: Trial, p: Provider, key: str) -> Any:
    t.clock.advance(_SHORT.total_seconds())
    return await samples.lease(p, key=key, owner="taker", ttl=_LONG)
