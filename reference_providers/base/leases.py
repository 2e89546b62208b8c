"""Leases: the public methods, and the hooks they store through."""

from collections.abc import Collection
from datetime import datetime, timedelta

from msgspec.structs import replace

from conformance.interface import JsonObject, Lease, LeaseAttempt, ValidationError
from conformance.interface.protocols import DEFAULT_TTL
from reference_providers.base import checks, stamps
from reference_providers.base.lifecycle import Lifecycle

MAX_LEASE_PAGE = 1000
_MILLISECOND = timedelta(milliseconds=1)
_LONGEST_TTL = timedelta(hours=24)


def decide_lease(held: Lease | None, wanted: Lease, now: datetime) -> LeaseAttempt:
    """What comes of asking for `wanted` while `held` is stored. If true, store its `lease`."""
    if held is None:
        return LeaseAttempt(acquired=True, lease=wanted)
    if held.expires_at <= now:
        return LeaseAttempt(acquired=True, lease=wanted, taken_over=held)
    if held.owner == wanted.owner:
        kept = replace(wanted, cancel_requested=held.cancel_requested)
        return LeaseAttempt(acquired=True, lease=kept)
    return LeaseAttempt(acquired=False, lease=held)


class Leases(Lifecycle):
    async def _acquire_lease(self, wanted: Lease, now: datetime) -> LeaseAttempt:
        """Hook (`leases`): in one step read the key, call `decide_lease` and store a win."""
        raise self._missing("_acquire_lease")

    async def _renew_lease(
        self, key: str, owner: str, now: datetime, expires_at: datetime
    ) -> Lease | None:
        """Hook (`leases`): set `expires_at` if `owner` holds the key past `now`, and return it."""
        raise self._missing("_renew_lease")

    async def _release_lease(self, key: str, owner: str) -> bool:
        """Hook (`leases`): delete the lease if it is `owner`'s, and say whether it was."""
        raise self._missing("_release_lease")

    async def _get_leases(self, keys: list[str], now: datetime) -> list[Lease]:
        """Hook (`leases`): the leases on these keys that expire after `now`."""
        raise self._missing("_get_leases")

    async def _mark_lease_cancel(self, key: str, now: datetime) -> bool:
        """Hook (`leases`): set `cancel_requested` if it expires after `now`; say if it does."""
        raise self._missing("_mark_lease_cancel")

    async def _list_expired_leases(self, prefix: str, now: datetime, limit: int) -> list[Lease]:
        """Hook (`leases`): up to `limit` with this key prefix expired by `now`, earliest first."""
        raise self._missing("_list_expired_leases")

    async def acquire_lease(
        self, *, key: str, owner: str, ttl: timedelta = DEFAULT_TTL, data: JsonObject | None = None
    ) -> LeaseAttempt:
        self._require_connection()
        key, owner = _checked_claim(key, owner)
        now = stamps.now()
        wanted = Lease(
            key=key,
            owner=owner,
            expires_at=now + _checked_ttl(ttl),
            data=checks.json_object("data", data),
        )
        return await self._acquire_lease(wanted, now)

    async def renew_lease(
        self, *, key: str, owner: str, ttl: timedelta = DEFAULT_TTL
    ) -> Lease | None:
        self._require_connection()
        key, owner = _checked_claim(key, owner)
        now = stamps.now()
        return await self._renew_lease(key, owner, now, now + _checked_ttl(ttl))

    async def release_lease(self, *, key: str, owner: str) -> bool:
        self._require_connection()
        return await self._release_lease(*_checked_claim(key, owner))

    async def get_leases(self, keys: Collection[str]) -> list[Lease]:
        self._require_connection()
        known = checks.matchable(checks.strings("keys", keys))
        return await self._get_leases(known, stamps.now()) if known else []

    async def mark_lease_cancel(self, key: str) -> bool:
        self._require_connection()
        key = checks.string("key", key)
        return checks.can_match(key) and await self._mark_lease_cancel(key, stamps.now())

    async def list_expired_leases(self, *, prefix: str = "", limit: int = 100) -> list[Lease]:
        self._require_connection()
        prefix = checks.string("prefix", prefix)
        limit = min(checks.count("limit", limit), MAX_LEASE_PAGE)
        if not limit or (prefix and not checks.can_match(prefix)):
            return []
        return await self._list_expired_leases(prefix, stamps.now(), limit)


def _checked_claim(key: object, owner: object) -> tuple[str, str]:
    return (
        checks.required_text("key", key, checks.LEASE_NAME),
        checks.required_text("owner", owner, checks.LEASE_NAME),
    )


def _checked_ttl(ttl: object) -> timedelta:
    if not isinstance(ttl, timedelta):
        raise checks.wrong_type("ttl", ttl, "a timedelta")
    if not _MILLISECOND <= ttl <= _LONGEST_TTL:
        raise ValidationError(f"ttl must be from 1 ms to 24 hours; got {ttl}")
    return ttl - ttl % _MILLISECOND
