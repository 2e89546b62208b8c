"""Leases in memory."""

from datetime import datetime
from itertools import islice

from conformance.interface import Lease, LeaseAttempt
from reference_providers.base import decide_lease
from reference_providers.base.leases import Leases
from reference_providers.memory.table import Row, Table, count_up_to, fields_named


class MemoryLeases(Leases):
    def __init__(self) -> None:
        super().__init__()
        self._leases = Table(Lease, fields_named("owner", "expires_at"))
        self._leases.index(order_by="expires_at")

    def _live_lease(self, key: str, now: datetime) -> Row | None:
        row = self._leases.rows.get(key)
        return row if row is not None and now < row.keys["expires_at"] else None

    async def _acquire_lease(self, wanted: Lease, now: datetime) -> LeaseAttempt:
        attempt = decide_lease(self._leases.get(wanted.key), wanted, now)
        if attempt:
            self._leases.put(wanted.key, attempt.lease)
        return attempt

    async def _renew_lease(
        self, key: str, owner: str, now: datetime, expires_at: datetime
    ) -> Lease | None:
        row = self._live_lease(key, now)
        if row is None or row.keys["owner"] != owner:
            return None
        return self._leases.update(key, {"expires_at": expires_at})

    async def _release_lease(self, key: str, owner: str) -> bool:
        row = self._leases.rows.get(key)
        if row is None or row.keys["owner"] != owner:
            return False
        self._leases.remove(key)
        return True

    async def _get_leases(self, keys: list[str], now: datetime) -> list[Lease]:
        return self._leases.records(row for key in keys if (row := self._live_lease(key, now)))

    async def _mark_lease_cancel(self, key: str, now: datetime) -> bool:
        if self._live_lease(key, now) is None:
            return False
        self._leases.update(key, {"cancel_requested": True})
        return True

    async def _list_expired_leases(self, prefix: str, now: datetime, limit: int) -> list[Lease]:
        by_expiry = self._leases.matching({}, "expires_at")
        expired = by_expiry.islice(0, count_up_to(by_expiry, now))
        rows = (row for _, _, row in expired if row.id.startswith(prefix))
        return self._leases.records(islice(rows, limit))
