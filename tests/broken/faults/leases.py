"""Mistakes in leases that one caller can show."""

from datetime import timedelta

from msgspec.structs import replace

from conformance import LeaseAttempt
from reference_providers.base import UNBOUNDED, stamps
from tests.broken.bases import Memory, changed
from tests.broken.kinds import Kind
from tests.broken.registry import fault

INSTANT = timedelta(microseconds=1)


@fault(Kind.UNCHECKED, "leases.ttl-range")
class LongTtlClamped(Memory):
    """A renewal for more than a day is shortened and not refused."""

    async def renew_lease(self, **claim):
        claim = changed(claim, "ttl", lambda ttl: min(ttl, timedelta(days=1)), timedelta)
        return await super().renew_lease(**claim)


@fault(Kind.LONG_FIELD, "leases.name-lengths")
class LongKeyCut(Memory):
    """A key is cut to 128 characters."""

    async def acquire_lease(self, **claim):
        return await super().acquire_lease(**changed(claim, "key", lambda key: key[:128], str))


@fault(Kind.WRONG_ANSWER, "leases.acquire")
class DefaultTtlIsThirtySeconds(Memory):
    """A lease lasts 30 seconds unless told otherwise."""

    async def acquire_lease(self, *, ttl=timedelta(seconds=30), **claim):
        return await super().acquire_lease(ttl=ttl, **claim)


@fault(Kind.CUT_OFF, "leases.expiry")
class HeldAtTheInstantOfExpiry(Memory):
    """A lease cannot be taken over exactly at its expiry."""

    async def _acquire_lease(self, wanted, now):
        return await super()._acquire_lease(wanted, now - INSTANT)


@fault(Kind.CUT_OFF, "leases.expiry")
class MarkedAtTheInstantOfExpiry(Memory):
    """A lease can be flagged exactly at its expiry."""

    async def _mark_lease_cancel(self, key, now):
        return await super()._mark_lease_cancel(key, now - INSTANT)


@fault(Kind.WRONG_ANSWER, "leases.acquire-again")
class OwnerLosesToItself(Memory):
    """An owner cannot acquire its own live lease."""

    async def _acquire_lease(self, wanted, now):
        if self._live_lease(wanted.key, now):
            return LeaseAttempt(acquired=False, lease=self._leases.get(wanted.key))
        return await super()._acquire_lease(wanted, now)


@fault(Kind.UPDATE, "leases.acquire-again")
class AcquiringAgainDropsCancel(Memory):
    """An owner that acquires again loses the request to cancel."""

    async def _acquire_lease(self, wanted, now):
        if attempt := await super()._acquire_lease(wanted, now):
            attempt.lease = self._leases.update(wanted.key, {"cancel_requested": False})
        return attempt


@fault(Kind.WRONG_ANSWER, "leases.take-over")
class OwnExpiredLeaseIsNoTakeover(Memory):
    """`taken_over` is given only when the owner changes."""

    async def _acquire_lease(self, wanted, now):
        attempt = await super()._acquire_lease(wanted, now)
        if attempt.taken_over and attempt.taken_over.owner == wanted.owner:
            attempt.taken_over = None
        return attempt


@fault(Kind.WRONG_ANSWER, "leases.loser")
class LoserGetsItsOwnClaim(Memory):
    """A loser is told of the lease that it asked for."""

    async def _acquire_lease(self, wanted, now):
        attempt = await super()._acquire_lease(wanted, now)
        return attempt or replace(attempt, lease=wanted)


@fault(Kind.FORMER_HOLDER, "leases.renew-refused", "leases.former-holder")
class AnyoneRenews(Memory):
    """A renewal does not check the owner."""

    async def _renew_lease(self, key, owner, now, expires_at):
        held = self._leases.get(key)
        return held and await super()._renew_lease(key, held.owner, now, expires_at)


@fault(Kind.FORMER_HOLDER, "leases.former-holder")
class AnyoneReleases(Memory):
    """A release does not check the owner."""

    async def _release_lease(self, key, owner):
        return self._leases.remove(key) is not None


@fault(Kind.FILTERS, "leases.exact-names")
class OwnersIgnoreCase(Memory):
    """A release compares owners without regard to case."""

    async def _release_lease(self, key, owner):
        held = self._leases.get(key)
        is_owner = held is not None and held.owner.lower() == owner.lower()
        return is_owner and await super()._release_lease(key, held.owner)


@fault(Kind.WRONG_ANSWER, "leases.renew")
class RenewalNeverShortens(Memory):
    """A renewal keeps the later of the two expiries."""

    async def _renew_lease(self, key, owner, now, expires_at):
        held = self._leases.get(key)
        return held and await super()._renew_lease(
            key, owner, now, max(expires_at, held.expires_at)
        )


@fault(Kind.WRONG_ANSWER, "leases.release")
class ExpiredLeaseCannotBeReleased(Memory):
    """Only a live lease is released."""

    async def _release_lease(self, key, owner):
        is_live = self._live_lease(key, stamps.now()) is not None
        return is_live and await super()._release_lease(key, owner)


@fault(Kind.WRONG_ANSWER, "leases.get")
class RepeatedKeyRepeatsLease(Memory):
    """A key that is asked for twice is answered twice."""

    async def get_leases(self, keys):
        leases = await super().get_leases(keys)
        return [lease for lease in leases for key in keys if key == lease.key]


@fault(Kind.WRONG_ANSWER, "leases.cancel")
class SecondMarkSaysNo(Memory):
    """Flagging counts the rows changed, and a flagged lease does not change."""

    async def _mark_lease_cancel(self, key, now):
        held = self._leases.get(key)
        return await super()._mark_lease_cancel(key, now) and not held.cancel_requested


@fault(Kind.SIDE_EFFECT, "leases.expired-stays")
class ReadingEvictsExpired(Memory):
    """Reading an expired lease removes it, as a cache would."""

    async def _get_leases(self, keys, now):
        for key in keys:
            if not self._live_lease(key, now):
                self._leases.remove(key)
        return await super()._get_leases(keys, now)


@fault(Kind.FILTERS, "leases.list-prefix")
class PrefixIgnoresCase(Memory):
    """The prefix is compared with SQLite's LIKE, which ignores case."""

    async def _list_expired_leases(self, prefix, now, limit):
        expired = await super()._list_expired_leases("", now, UNBOUNDED)
        return [lease for lease in expired if lease.key.lower().startswith(prefix.lower())][:limit]


@fault(Kind.WRONG_ANSWER, "leases.list-expired")
class ExpiredListedByKey(Memory):
    """Expired leases are listed by key."""

    async def _list_expired_leases(self, prefix, now, limit):
        expired = await super()._list_expired_leases(prefix, now, UNBOUNDED)
        return sorted(expired, key=lambda lease: lease.key)[:limit]


@fault(Kind.LIMIT, "leases.list-limits")
class ExpiredListHasNoCap(Memory):
    """The cap of 1,000 is missing."""

    async def list_expired_leases(self, *, prefix="", limit=100):
        capped = await super().list_expired_leases(prefix=prefix, limit=limit)
        return capped and await self._list_expired_leases(prefix, stamps.now(), min(limit, 10**6))


@fault(Kind.NUL, "text.lease-claims")
class KeyEndsAtNul(Memory):
    """A release hands its key to a driver that ends text at U+0000."""

    async def release_lease(self, **claim):
        claim = changed(claim, "key", lambda key: key.partition("\x00")[0], str)
        return await super().release_lease(**claim)


@fault(Kind.ALTERED, "leases.exact-names")
class MarkQuotesItsKey(Memory):
    """One method escapes the quotes of a key that it also binds."""

    async def _mark_lease_cancel(self, key, now):
        return await super()._mark_lease_cancel(key.replace("'", "''"), now)
