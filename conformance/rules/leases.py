"""Leases, one caller at a time: acquiring, renewing, releasing and cancelling them."""

from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from conformance.harness import Trial, rule, samples
from conformance.interface import Lease, LeaseAttempt

_SECOND, _MINUTE = timedelta(seconds=1), timedelta(minutes=1)
_KEY = samples.LEASE_KEY
_BYSTANDER = "another key"


async def _held_by_ann(t: Trial, *, cancelled: bool = False) -> Lease:
    """A lease with ten seconds to go, beside another of hers that `_check_stored` watches."""
    await samples.lease(t.provider, key=_BYSTANDER, owner="ann", ttl=60 * _MINUTE)
    await samples.lease(t.provider, owner="ann", ttl=10 * _SECOND, data=samples.nested("first"))
    if cancelled:
        await t.provider.mark_lease_cancel(_KEY)
    return _lease(t, "ann", 10 * _SECOND, data=samples.nested("first"), cancel_requested=cancelled)


def _lease(t: Trial, owner: str, ttl: timedelta, **fields: Any) -> Lease:
    return Lease(key=_KEY, owner=owner, expires_at=t.clock.now + ttl, **fields)


async def _check_stored(t: Trial, expected: Lease | None, when: str) -> None:
    p, stored = t.provider, [expected] if expected else []
    live = [lease for lease in stored if t.clock.now < lease.expires_at]
    t.same(await p.get_leases([_KEY]), live, f"get_leases {when}")
    t.same(await p.list_expired_leases(), [] if live else stored, f"list_expired_leases {when}")
    other = Lease(key=_BYSTANDER, owner="ann", expires_at=t.clock.start + 60 * _MINUTE)
    t.same(await p.get_leases([_BYSTANDER]), [other], f"the lease on another key {when}")


async def _check_acquires(t: Trial, expected: LeaseAttempt, what: str, **given: Any) -> None:
    t.same(await samples.lease(t.provider, **given), expected, f"acquire_lease {what}")
    await _check_stored(t, expected.lease, f"after acquire_lease {what}")


@rule(
    "leases.acquire",
    """`acquire_lease` wins a free key. The attempt has `acquired` true and no `taken_over`. Its
    `lease` has the `key`, the `owner`, the `data` (default `{}`), `cancel_requested` false, and
    `expires_at` now plus `ttl` (default 60 seconds). One owner may hold many keys.""",
    needs="leases",
    example="""
        attempt = await p.acquire_lease(key="run:1", owner="worker-1")  # true
        await p.get_leases(["run:1"])  # [attempt.lease]
    """,
)
async def acquire(t: Trial) -> None:
    """Work `expires_at` out from the application's clock, not the database's, and keep the whole
    `ttl`: `timedelta.seconds` drops its days and milliseconds."""
    p, now = t.provider, t.clock.advance(ms=1234)
    for ms in (None, 1, 1.5, 1001, 86_399_999, 86_400_000):
        key = f"a ttl of {ms} ms" if ms else "the default ttl"
        given = {"ttl": timedelta(milliseconds=ms), "data": samples.nested(key)} if ms else {}
        expected = Lease(
            key=key,
            owner="ann",
            expires_at=now + timedelta(milliseconds=int(ms or 60_000)),
            data=samples.nested(key) if ms else {},
        )
        attempt = await p.acquire_lease(key=key, owner="ann", **given)
        t.same(attempt, LeaseAttempt(acquired=True, lease=expected), f"acquire_lease, {key}")
        t.same(await p.get_leases([key]), [expected], f"get_leases after acquire_lease, {key}")


@rule(
    "leases.loser",
    """Asking for a key on which another owner has a live lease gives an attempt with `acquired`
    false, the holder's `lease` and no `taken_over`. It changes nothing.""",
    needs="leases",
    example="""
        await p.acquire_lease(key="k", owner="ann")
        (await p.acquire_lease(key="k", owner="bob")).lease.owner  # "ann"; the attempt is false
    """,
    cases={"plain": False, "cancel-requested": True},
)
async def loser(t: Trial, cancelled: bool) -> None:
    """The upsert writes some columns whoever wins, or the answer is built from the asker's
    arguments. A cancel request does not free the key."""
    lost = LeaseAttempt(acquired=False, lease=await _held_by_ann(t, cancelled=cancelled))
    t.clock.advance(1)
    await _check_acquires(t, lost, "by a second owner", owner="bob", data={"second": 1})


@rule(
    "leases.acquire-again",
    """The owner of a live lease may acquire it again. That sets `expires_at` to now plus `ttl`,
    even if it is sooner, and replaces `data`, with `{}` if none is given. A cancel request is kept,
    and there is no `taken_over`.""",
    needs="leases",
    example="""
        await p.mark_lease_cancel("k")
        (await p.acquire_lease(key="k", owner="ann")).lease.cancel_requested  # still True
    """,
    cases={"plain": False, "cancel-requested": True},
)
async def acquire_again(t: Trial, cancelled: bool) -> None:
    """Tell the live owner's case from a takeover: both replace `expires_at` and `data`, but only a
    takeover resets `cancel_requested`."""
    await _held_by_ann(t, cancelled=cancelled)
    for seconds, data in ((30, {"data": {"second": 1}}), (2, {})):
        t.clock.advance(1)
        ttl = seconds * _SECOND
        won = LeaseAttempt(
            acquired=True, lease=_lease(t, "ann", ttl, cancel_requested=cancelled, **data)
        )
        await _check_acquires(t, won, "by the live owner", owner="ann", ttl=ttl, **data)


@rule(
    "leases.take-over",
    """Anyone wins an expired key, its last owner included. The attempt's `taken_over` is the
    expired lease as it was. The new lease has the taker's `data` and `ttl`, and `cancel_requested`
    false.""",
    needs="leases",
    example="""
        attempt = await p.acquire_lease(key="k", owner="bob")  # after ann's lease has expired
        attempt.taken_over.owner  # "ann"
    """,
    cases={"another-owner": "bob", "same-owner": "ann"},
)
async def take_over(t: Trial, taker: str) -> None:
    """Check for expiry before comparing owners, and read the old row in the step that replaces it:
    `RETURNING` gives the new one."""
    old = await _held_by_ann(t, cancelled=True)
    for data in ({"data": {"second": 1}}, {}):
        t.clock.advance(61)
        new = _lease(t, taker, _MINUTE, **data)
        won = LeaseAttempt(acquired=True, lease=new, taken_over=old)
        await _check_acquires(t, won, "on an expired key", owner=taker, **data)
        old = new
    again = LeaseAttempt(acquired=True, lease=old)
    await _check_acquires(t, again, "once more by the taker", owner=taker)


@rule(
    "leases.renew",
    """For the owner of a live lease, `renew_lease` sets `expires_at` to now plus `ttl` (default 60
    seconds), even if that is sooner, and returns the lease. `data` and `cancel_requested` stay.""",
    needs="leases",
    example="""
        lease = await p.renew_lease(key="k", owner="ann")
        lease.cancel_requested  # how the owner learns of a cancel request
    """,
    cases={"plain": False, "cancel-requested": True},
)
async def renew(t: Trial, cancelled: bool) -> None:
    """Count from now and not from the old expiry, set that one column, and return the stored row.
    A renewal that changes no value has still succeeded."""
    lease = await _held_by_ann(t, cancelled=cancelled)
    for wait, ms in ((1, None), (0, None), (30, 86_400_000), (40, 1001), (1, 1)):
        now, given = t.clock.advance(wait), {"ttl": timedelta(milliseconds=ms)} if ms else {}
        lease = replace(lease, expires_at=now + given.get("ttl", _MINUTE))
        what = f"renew_lease with {f'a ttl of {ms} ms' if ms else 'the default ttl'}"
        t.same(await t.provider.renew_lease(key=_KEY, owner="ann", **given), lease, what)
        await _check_stored(t, lease, f"after {what}")
    t.clock.advance(ms=1)
    await _check_stored(t, lease, "once the last renewal has run out")


@rule(
    "leases.renew-refused",
    """`renew_lease` returns `None` and changes nothing for anyone but the owner of a live lease:
    for another owner, on an expired lease, and on a free key.""",
    needs="leases",
    example='await p.renew_lease(key="k", owner="not the holder")  # None',
)
async def renew_refused(t: Trial) -> None:
    """Put the key, the owner and `expires_at > now` in the update's condition, and never insert."""
    p, lease = t.provider, await _held_by_ann(t)
    for wait, owner, what in (
        (1, "bob", "another's live lease"),
        (20, "ann", "one's own expired lease"),
        (0, "bob", "another's expired lease"),
    ):
        t.clock.advance(wait)
        t.same(await p.renew_lease(key=_KEY, owner=owner), None, f"renew_lease of {what}")
        await _check_stored(t, lease, f"after renew_lease of {what}")
    t.same(await p.renew_lease(key="free", owner="ann"), None, "renew_lease of a free key")
    t.same(await p.get_leases(["free"]), [], "get_leases after renew_lease of a free key")


@rule(
    "leases.release",
    """`release_lease` removes the owner's lease, live or expired, and returns `True`. For another
    owner or a free key it returns `False` and changes nothing. A released key is as new: its next
    taker gets no `taken_over` and no cancel request.""",
    needs="leases",
    example="""
        await p.release_lease(key="k", owner="ann")  # True
        await p.release_lease(key="k", owner="ann")  # False
    """,
    cases={"live": 1, "expired": 20},
)
async def release(t: Trial, wait: int) -> None:
    """Delete the row by key and owner, whatever its expiry, and return whether there was one.
    Making it expire instead leaves it to be listed and taken over."""
    p, lease = t.provider, await _held_by_ann(t, cancelled=True)
    t.clock.advance(wait)
    for owner, released, left, what in (
        ("bob", False, lease, "release_lease by another owner"),
        ("ann", True, None, "release_lease by the owner"),
        ("ann", False, None, "a second release_lease"),
    ):
        t.same(await p.release_lease(key=_KEY, owner=owner), released, what)
        await _check_stored(t, left, f"after {what}")
    t.same(await p.renew_lease(key=_KEY, owner="ann"), None, "renew_lease after the release")
    t.same(await p.mark_lease_cancel(_KEY), False, "mark_lease_cancel after the release")
    fresh = LeaseAttempt(acquired=True, lease=_lease(t, "ann", _MINUTE))
    await _check_acquires(t, fresh, "on a released key", owner="ann")


@rule(
    "leases.former-holder",
    """Once its lease has been taken over, a former holder is anyone else: it cannot renew, release
    or acquire the new holder's lease.""",
    needs="leases",
    example='await p.release_lease(key="k", owner="ann")  # False, after bob took "k" over',
)
async def former_holder(t: Trial) -> None:
    """Check the owner in the stored row on every call, and not in a record of what this provider
    object once acquired."""
    p = t.provider
    await _held_by_ann(t)
    t.clock.advance(20)
    await samples.lease(p, owner="bob")
    bobs = _lease(t, "bob", _MINUTE)
    t.clock.advance(1)
    t.same(await p.renew_lease(key=_KEY, owner="ann"), None, "renew_lease by the former holder")
    t.same(
        await p.release_lease(key=_KEY, owner="ann"), False, "release_lease by the former holder"
    )
    lost = LeaseAttempt(acquired=False, lease=bobs)
    await _check_acquires(t, lost, "by the former holder", owner="ann")
    t.same(await p.release_lease(key=_KEY, owner="bob"), True, "release_lease by the new holder")


@rule(
    "leases.cancel",
    """`mark_lease_cancel` sets `cancel_requested` on a live lease, changes nothing else, and
    returns `True`, also if it was set already. On an expired lease or a free key it returns `False`
    and changes nothing.""",
    needs="leases",
    example="""
        await p.mark_lease_cancel("k")  # True
        (await p.get_leases(["k"]))[0].cancel_requested  # True
    """,
)
async def cancel(t: Trial) -> None:
    """Return whether a live row matched, not whether it was modified, and never insert."""
    p, lease = t.provider, await _held_by_ann(t)
    t.same(await p.mark_lease_cancel("free"), False, "mark_lease_cancel of a free key")
    attempt = await samples.lease(p, key="free", ttl=60 * _MINUTE)
    t.same(attempt.lease.cancel_requested, False, "cancel_requested when that key is then acquired")
    t.clock.advance(20)
    t.same(await p.mark_lease_cancel(_KEY), False, "mark_lease_cancel of an expired lease")
    await _check_stored(t, lease, "after mark_lease_cancel of an expired lease")
    await samples.lease(p, owner="bob", data={"second": 1})
    flagged = _lease(t, "bob", _MINUTE, data={"second": 1}, cancel_requested=True)
    for what in ("mark_lease_cancel", "a second mark_lease_cancel"):
        t.clock.advance(1)
        t.same(await p.mark_lease_cancel(_KEY), True, f"{what} of a live lease")
        await _check_stored(t, flagged, f"after {what}")


@rule(
    "leases.expired-stays",
    """An expired lease stays as it was until it is taken over or released. Reading it, using other
    keys, a prune and a purge do not remove it.""",
    needs="leases",
    example="await p.list_expired_leases()  # the same leases on every call",
)
async def expired_stays(t: Trial) -> None:
    """Expired leases are how a server finds runs that died. Do not sweep them, in a read or with
    the database's own expiry."""
    p, lease = t.provider, await _held_by_ann(t, cancelled=True)
    now = t.clock.advance(230)
    await _check_stored(t, lease, "long after the expiry")
    await samples.lease(p, key="passing", owner="ann")
    await p.renew_lease(key="passing", owner="ann")
    await p.release_lease(key="passing", owner="ann")
    if t.claims("events"):
        await p.events.prune(now)
    if t.claims("file_index"):
        await p.purge_expired_files(before=now)
    await _check_stored(t, lease, "after reads and unrelated writes")
