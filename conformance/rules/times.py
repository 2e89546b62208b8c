"""Times: in UTC, the same instant, cut to milliseconds."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from unittest.mock import patch

from conformance.harness import Effort, Lab, NotVerified, Trial, rule, samples, show
from conformance.harness.clock import cut
from conformance.harness.tables.fields import Json, Time
from conformance.harness.tables.invocations import Area
from conformance.harness.tables.writer import Writer
from conformance.harness.tables.writers import WRITERS

_INDIA, _PACIFIC = timezone(timedelta(hours=5, minutes=30)), timezone(timedelta(hours=-8))
_ZONES = (UTC, _INDIA, _PACIFIC)
_MS, _MOST_OF_A_MS = timedelta(milliseconds=1), timedelta(microseconds=600)
_EPOCH, _LAST = datetime(1970, 1, 1, tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class _TimeField:
    way: type[Writer]
    field: Time

    @property
    def needs(self) -> tuple[str, ...]:
        return self.way.needs + self.field.needs

    async def check_held(self, t: Trial, *moments: datetime) -> None:
        writer = await self.way.open(t)
        for moment in moments:
            await writer.holds({self.field.name: moment}, {self.field.name: cut(moment)})


_TIME_FIELDS = {
    f"{label}.{field.name}": _TimeField(way, field)
    for label, way in WRITERS.items()
    for field in way.fields_of(Time)
}


@rule(
    "times.utc-milliseconds",
    """A time reads back in UTC, as the same instant, cut (not rounded) to milliseconds. Every year
    from 1970 to 9999 is held.""",
    example="""at = datetime.fromisoformat("2031-01-01T05:29:59.999600+05:30")
    (await p.update_task(id, started_at=at)).started_at  # 2030-12-31 23:59:59.999 UTC""",
    cases=_TIME_FIELDS,
)
async def utc_milliseconds(t: Trial, site: _TimeField) -> None:
    """Convert with `astimezone(UTC)` and cut with integers before storing, since a float of seconds
    loses a millisecond now and then. Put UTC back on what the driver returns."""
    year_end = datetime(2030, 12, 31, 23, 59, 59, 999600, UTC)
    await site.check_held(
        t,
        *((year_end + timedelta(days=n)).astimezone(zone) for n, zone in enumerate(_ZONES)),
        _EPOCH,
        _EPOCH + 1001 * _MS,
        datetime(2004, 2, 29, 12, 0, 0, 1000, UTC),
        datetime(2038, 1, 19, 3, 14, 8, 3000, UTC),
        datetime(2300, 1, 1, 0, 0, 0, 999, UTC),
        _LAST,
    )


@rule(
    "times.before-1970",
    """A time before 1970 is held, cut to milliseconds like any other, or refused with
    `ValidationError`.""",
    example="await p.update_task(id, started_at=datetime(1900, 1, 1, tzinfo=UTC))  # or refused",
    cases=_TIME_FIELDS,
)
async def before_1970(t: Trial, site: _TimeField) -> None:
    """`int()` cuts a negative timestamp toward zero, and `strftime` may not pad an early year."""
    writer, name = await site.way.open(t), site.field.name
    early = [datetime(year, 1, 1, 0, 0, 0, 1600, UTC) for year in (1900, 999)]
    for moment in (_EPOCH - _MOST_OF_A_MS, *early, datetime.min.replace(tzinfo=UTC)):
        await writer.holds_or_refuses({name: moment}, {name: cut(moment)})


async def _check_stamps(writer: Writer, *microseconds: int) -> None:
    t = writer.t
    for microsecond in microseconds:
        t.clock.move_to(t.clock.now.replace(microsecond=microsecond) + timedelta(seconds=1))
        written = await writer.write({})
        await writer.check_reads(
            writer.check_returned(written, {}, writer.stamped(t.clock.now)), {}
        )


@rule(
    "times.now",
    """Now is the application's clock, in UTC and cut to milliseconds. Each write stamps it on its
    record: as `created_at`, as `updated_at`, or plus `ttl` as a lease's `expires_at`.""",
    example="""# with the clock at 12:00:00.999600
    (await p.create_conversation(agent_id="a")).created_at  # 12:00:00.999 UTC""",
    cases={label: way for label, way in WRITERS.items() if way.stamps},
)
async def stamps_now(t: Trial, way: type[Writer]) -> None:
    """Read `datetime.now(UTC)` once per call, cut it, and both store and return that. The
    database's own clock will not do, and a column of milliseconds rounds."""
    await _check_stamps(await way.open(t), 999_600, 0)


async def _check_due_cut_off(t: Trial) -> None:
    id = (await samples.conversation(t.provider)).id
    due = samples.SOME_TIME
    await t.provider.update_conversation(id, action_due_at=due + _MOST_OF_A_MS)
    edges = [(due - _MS + _MOST_OF_A_MS, 0), (due, 1)]
    in_zones = [(moment.astimezone(zone), count) for moment, count in edges for zone in _ZONES]
    for before, count in (*in_zones, (_EPOCH, 0), (_LAST, 1)):
        page = await t.provider.get_conversations(action_due_before=before)
        what = f"how many are due by {show(before)}, of one due at {show(due)}"
        t.same((len(page.data), page.total), (count, count), what)


async def _check_purge_cut_off(t: Trial) -> None:
    expiry = samples.SOME_TIME
    for zone in _ZONES:
        for last in (expiry.astimezone(zone), *([_LAST] if zone is UTC else [])):
            await samples.file(t.provider, expires_at=expiry + _MOST_OF_A_MS)
            early = (expiry - _MS + _MOST_OF_A_MS).astimezone(zone)
            for before, count in ((_EPOCH, 0), (early, 0), (last, 1)):
                what = f"files purged by {show(before)}, of one that expires at {show(expiry)}"
                t.same(await t.provider.purge_expired_files(before=before), count, what)


async def _check_prune_cut_off(t: Trial) -> None:
    id = (await samples.conversation(t.provider)).id
    created = t.clock.advance(ms=1)
    for zone in _ZONES:
        for last in ((created + _MS).astimezone(zone), *([_LAST] if zone is UTC else [])):
            await t.provider.events.append(id, [samples.event()])
            early = (created + _MOST_OF_A_MS).astimezone(zone)
            for before, count in ((_EPOCH, 0), (early, 0), (last, 1)):
                what = f"events pruned before {show(before)}, of one created at {show(created)}"
                t.same(await t.provider.events.prune(before), count, what)


async def _check_lease_cut_off(t: Trial) -> None:
    p, key = t.provider, samples.LEASE_KEY
    expiry = t.clock.advance(ms=1) + 2 * _MS
    attempt = await samples.lease(p, ttl=2 * _MS + _MOST_OF_A_MS)
    t.same(attempt.lease.expires_at, expiry, "expires_at of a lease acquired for 2.6 ms")
    renewed = await p.renew_lease(key=key, owner=samples.LEASE_OWNER, ttl=2 * _MS + _MOST_OF_A_MS)
    t.same(renewed.expires_at, expiry, "expires_at of a lease renewed for 2.6 ms")
    for moment, is_live in ((expiry - _MS + _MOST_OF_A_MS, True), (expiry, False)):
        t.clock.move_to(moment)
        when = f"at {show(moment)}, for a lease that expires at {show(expiry)}"
        t.same(len(await p.get_leases([key])), int(is_live), f"how many get_leases gives {when}")
        t.same(len(await p.list_expired_leases()), int(not is_live), f"expired leases {when}")
        t.same(await p.mark_lease_cancel(key), is_live, f"mark_lease_cancel {when}")
        t.same((await samples.lease(p, owner="next")).acquired, not is_live, f"acquired {when}")


_CUT_OFFS = {
    "action_deadlines": _check_due_cut_off,
    "file_index": _check_purge_cut_off,
    "events": _check_prune_cut_off,
    "leases": _check_lease_cut_off,
}


@rule(
    "times.cut-offs",
    """A cut-off is an instant in any zone, from 1970 to 9999, and is cut to milliseconds before it
    is compared. That goes for `action_due_before`, for `before` of a purge and of a prune, and for
    the now and the `expires_at` that decide whether a lease is live.""",
    example="await p.events.prune(event.created_at + timedelta(microseconds=600))  # 0",
    cases={flag: Area(flag) for flag in _CUT_OFFS},
)
async def cut_offs(t: Trial, area: Area) -> None:
    """Pass a cut-off through the same conversion as a stored time. As text, times compare rightly
    only in one zone and with one number of digits."""
    await _CUT_OFFS[area.name](t)


@contextmanager
def _process_zone(zone: str) -> Iterator[None]:
    if not hasattr(time, "tzset"):
        raise NotVerified("this platform cannot change the zone of a running process")
    try:
        with patch.dict(os.environ, TZ=zone):
            time.tzset()
            yield
    finally:
        time.tzset()


@rule(
    "times.process-zone",
    "The zone that the process runs in changes no time: stamped, given, inside JSON or a cut-off.",
    example="""# with TZ=Asia/Kolkata
    (await p.create_conversation(agent_id="a")).created_at.utcoffset()  # 0""",
    # POSIX rules, which need no zone files.
    cases={"east": "IST-5:30", "west": "PST8PDT,M3.2.0,M11.1.0"},
    effort=Effort.STANDARD,
)
def process_zone(lab: Lab, zone: str) -> None:
    """Somewhere a time has no zone and is taken for local: `datetime.now()`, `fromtimestamp(x)`,
    `astimezone()` with no argument, or a naive value from the driver."""

    async def check(t: Trial) -> None:
        t.remark(f"the process runs with TZ={zone}")
        for flag, check_cut_off in _CUT_OFFS.items():
            if t.claims(flag):
                await check_cut_off(t)
        given, as_text = {"at": samples.SOME_TIME}, {"at": "2031-02-03T04:05:06.789Z"}
        for way in WRITERS.values():
            if t.claims(*way.needs):
                writer, field = await way.open(t), way.fields_of(Json)[-1]
                await _check_stamps(writer, 0)
                await writer.holds(
                    {field.name: field.around(given)}, {field.name: field.around(as_text)}
                )
        for site in _TIME_FIELDS.values():
            if t.claims(*site.needs):
                await site.check_held(t, samples.SOME_TIME.astimezone(_INDIA), _EPOCH, _LAST)

    with _process_zone(zone), lab.trial() as t:
        t.run(check(t))
