"""Leases. Each call is one command on one document."""

import re
from datetime import datetime

from conformance.interface import Lease, LeaseAttempt
from reference_providers.base import decide_lease
from reference_providers.mongodb import steps
from reference_providers.mongodb.layout import LEASES, read_lease
from reference_providers.mongodb.storage import MongoStorage
from reference_providers.mongodb.values import Document, encode

# A scan of the `expiresAt` index could miss a lease that a renewal moves at that moment.
_BY_KEY = {"_id": 1}


class MongoLeases(MongoStorage):
    async def _acquire_lease(self, wanted: Lease, now: datetime) -> LeaseAttempt:
        # The server decides as `decide_lease` does, and returns the lease it decided on.
        owner = {"$literal": wanted.owner}
        live = {"$gt": ["$expiresAt", now]}
        won = {
            "_id": "$_id",
            "owner": owner,
            "expiresAt": wanted.expires_at,
            "data": {"$literal": encode("the lease's data", wanted.data)},
            "cancelRequested": {"$and": [live, {"$eq": ["$cancelRequested", True]}]},
        }
        lost = {"$and": [live, {"$ne": ["$owner", owner]}]}
        decision = [{"$replaceWith": {"$cond": [lost, "$$ROOT", won]}}]
        held = await self._db.finish(
            self._db.modify(LEASES, {"_id": wanted.key}, decision, new=False, upsert=True)
        )
        return decide_lease(None if held is None else read_lease(held), wanted, now)

    async def _renew_lease(
        self, key: str, owner: str, now: datetime, expires_at: datetime
    ) -> Lease | None:
        where = {"_id": key, "owner": owner, "expiresAt": {"$gt": now}}
        change = {"$set": {"expiresAt": expires_at}}
        return await self._change(LEASES, where, change, read_lease, {}, hint=_BY_KEY)

    async def _release_lease(self, key: str, owner: str) -> bool:
        return all(await self._apply(steps.delete(LEASES, {"_id": key, "owner": owner})))

    async def _get_leases(self, keys: list[str], now: datetime) -> list[Lease]:
        leases = map(read_lease, await self._db.find_ids(LEASES, keys))
        return [lease for lease in leases if lease.expires_at > now]

    async def _mark_lease_cancel(self, key: str, now: datetime) -> bool:
        where = {"_id": key, "expiresAt": {"$gt": now}}
        mark = steps.update(LEASES, where, {"$set": {"cancelRequested": True}}, hint=_BY_KEY)
        return all(await self._apply(mark))

    async def _list_expired_leases(self, prefix: str, now: datetime, limit: int) -> list[Lease]:
        where: Document = {"expiresAt": {"$lte": now}}
        if prefix:
            where["_id"] = {"$regex": "^" + re.escape(prefix)}
        found = await self._db.find(LEASES, where, sort={"expiresAt": 1}, limit=limit)
        return list(map(read_lease, found))
