"""Leases: their names and limits, the instant they expire, and looking them up."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from conformance.harness import Effort, Provider, Trial, rule, samples, show
from conformance.harness.tables import awkward
from conformance.harness.tables.readings import scattered
from conformance.interface import Lease, ValidationError

_MS, _DAY = timedelta(milliseconds=1), timedelta(hours=24)
_FACE = "\N{GRINNING FACE}"


def _keys(leases: list[Lease]) -> list[str]:
    return [lease.key for lease in leases]


async def _loses(p: Provider, key: str) -> bool:
    return not await p.acquire_lease(key=key, owner="rival")


async def _takes_nothing_over(p: Provider, key: str) -> bool:
    return (await samples.lease(p, key=key)).taken_over is None


async def _is_not_listed(p: Provider, key: str) -> bool:
    return key not in _keys(await p.list_expired_leases())


_SEES_LIVE: dict[str, Callable[[Provider, str], Awaitable[object]]] = {
    "acquire_lease-by-rival": _loses,
    "acquire_lease-by-owner": _takes_nothing_over,
    "renew_lease": lambda p, key: p.renew_lease(key=key, owner=samples.LEASE_OWNER),
    "get_leases": lambda p, key: p.get_leases([key]),
    "mark_lease_cancel": lambda p, key: p.mark_lease_cancel(key),
    "list_expired_leases": _is_not_listed,
}


@rule(
    "leases.expiry",
    """A lease is live while now is strictly before its `expires_at`. From that very millisecond it
    is expired, for every method.""",
    needs="leases",
    example="""
        await p.get_leases(["k"])  # 1 ms before expires_at: [lease]
        await p.get_leases(["k"])  # at expires_at: []
    """,
    cases=_SEES_LIVE,
)
async def expiry(t: Trial, sees_live: Callable[[Provider, str], Awaitable[object]]) -> None:
    """Live is `now < expires_at` and expired is `expires_at <= now`, with now from the
    application's clock, cut and not rounded to milliseconds."""
    for ms in (-1, -0.4, 0, 1):
        key, expires_at = f"{ms:+} ms", t.clock.now + 1500 * _MS
        await samples.lease(t.provider, key=key, ttl=1500 * _MS)
        t.clock.move_to(expires_at + ms * _MS)
        seen = "live" if await sees_live(t.provider, key) else "expired"
        t.same(seen, "live" if ms < 0 else "expired", f"how a lease counts {key} from its expiry")


@rule(
    "leases.name-lengths",
    """`key` and `owner` have 1 to 128 characters, counted in code points. Otherwise
    `acquire_lease`, `renew_lease` and `release_lease` raise `ValidationError` and change
    nothing.""",
    needs="leases",
    example='await p.release_lease(key="", owner="ann")  # ValidationError',
    cases={"key": "key", "owner": "owner"},
)
async def name_lengths(t: Trial, field: str) -> None:
    """Check both with `len` in all three methods, before any look-up. A `varchar(128)` drops extra
    trailing spaces in silence."""
    p = t.provider
    for value in ("x", " ", _FACE * 128, "x" * 128):
        names: dict[str, Any] = {"key": "key", "owner": "owner", field: value}
        expected = Lease(**names, expires_at=t.clock.now + 60_000 * _MS)
        what = f"with the {field} {show(value)}"
        t.same((await p.acquire_lease(**names)).lease, expected, f"acquire_lease {what}")
        t.same(await p.renew_lease(**names), expected, f"renew_lease {what}")
        t.same(await p.get_leases([names["key"]]), [expected], f"get_leases {what}")
        t.same(await p.release_lease(**names), True, f"release_lease {what}")
    await p.acquire_lease(**names)
    t.clock.advance(1)
    for method in ("acquire_lease", "renew_lease", "release_lease"):
        for value in ("", "x" * 129, "x" * 128 + " "):
            what = f"{method} with a {field} of {len(value)} characters"
            await t.raises(ValidationError, p.call(method, **names | {field: value}), what)
    t.clock.advance(100)
    t.same(await p.list_expired_leases(), [expected], "the leases after the refused calls")


@rule(
    "leases.ttl-range",
    """`ttl` is from 1 millisecond to 24 hours, both included. Otherwise `acquire_lease` and
    `renew_lease` raise `ValidationError` and change nothing, whoever holds the key.""",
    needs="leases",
    example='await p.acquire_lease(key="k", owner="ann", ttl=timedelta(0))  # ValidationError',
    cases={"acquire_lease": "acquire_lease", "renew_lease": "renew_lease"},
)
async def ttl_range(t: Trial, method: str) -> None:
    """Compare the timedelta itself, before any look-up or sum. A zero timedelta is false, so
    `ttl or default` lets it through."""
    p = t.provider
    await p.acquire_lease(key="held", owner="ann")
    for ttl in (_MS, _DAY):
        await p.call(method, key="held", owner="ann", ttl=ttl)
        expected = [Lease(key="held", owner="ann", expires_at=t.clock.now + ttl)]
        t.same(await p.get_leases(["held"]), expected, f"the lease after {method}, ttl {ttl}")
    for ttl in (0 * _MS, 0.999 * _MS, -_MS, _DAY + _MS, 2 * _DAY + 1000 * _MS, timedelta.max):
        for key, owner in (("held", "ann"), ("held", "bob"), ("free", "ann")):
            call = p.call(method, key=key, owner=owner, ttl=ttl)
            await t.raises(ValidationError, call, f"{method} of a {key} key with a ttl of {ttl}")
    stored = await p.get_leases(["held", "free"]) + await p.list_expired_leases()
    t.same(stored, expected, "the leases after the refused calls")


_LOOKALIKES = ["a_b", "A_B", "a-b", "a%", "a_b ", "á_b", "a.b", "a/b", "$key", "1", "01"]
_LOOKALIKES += ["a\N{COMBINING ACUTE ACCENT}_b", "x" * 127 + "1", "x" * 127 + "2"]


@rule(
    "leases.exact-names",
    """Keys and owners are plain text that matches exactly: case, accents, trailing spaces and signs
    such as `%`, `_` and `$` all count.""",
    needs="leases",
    example='await p.release_lease(key="k", owner="ANN")  # False: the owner is "ann"',
    cases={"key": "key", "owner": "owner"},
)
async def exact_names(t: Trial, field: str) -> None:
    """The column's collation ignores case or padding, or the name is used as a pattern, a path or
    (in a MongoDB pipeline) a field reference."""
    p = t.provider
    for held in ("a_b", "á_b", "$key", "1", _LOOKALIKES[-1]):
        names: dict[str, Any] = {"key": "key", "owner": "owner", field: held}
        expected = Lease(**names, expires_at=t.clock.now + _MS)
        await p.acquire_lease(**names, ttl=_MS)
        # A name's lookalikes mostly share its length or its first character.
        near = [each for each in _LOOKALIKES if len(each) == len(held) or held[0] in each]
        for other in (each for each in near if each != held):
            theirs, what = names | {field: other}, f"the {field} {show(other)} for {show(held)}"
            t.same(await p.renew_lease(**theirs), None, f"renew_lease with {what}")
            t.same(await p.release_lease(**theirs), False, f"release_lease with {what}")
            if field == "key":
                t.same(await p.get_leases([other]), [], f"get_leases with {what}")
                t.same(await p.mark_lease_cancel(other), False, f"mark_lease_cancel with {what}")
                theirs["owner"] = "rival"
            won = (await p.acquire_lease(**theirs)).acquired
            t.same(won, field == "key", f"acquire_lease with {what}")
            await p.release_lease(**theirs)
        t.same(await p.get_leases([names["key"]]), [expected], f"the lease of {show(held)}")
        await p.release_lease(**names)
    for held in (*awkward.ODD_TEXTS, "\N{GRINNING FACE}" * 128):
        names, what = {"key": "key", "owner": "owner", field: held}, f"the {field} {show(held)}"
        await p.acquire_lease(**names)
        t.same(await p.mark_lease_cancel(names["key"]), True, f"mark_lease_cancel with {what}")
        t.same(await p.release_lease(**names), True, f"release_lease with {what}")


@rule(
    "leases.get",
    """`get_leases` gives the live leases among the keys, each once, in any order. It and
    `mark_lease_cancel` take any string as a key: one that no lease could have is just unknown.""",
    needs="leases",
    example='await p.get_leases(["live", "live", "expired", ""])  # [the lease on "live"]',
)
async def get(t: Trial) -> None:
    """Drop repeats and keys that cannot be stored before the query, and return nothing for no keys.
    The length check of `acquire_lease` does not belong here."""
    p, long = t.provider, "x" * 128
    live = {key: (await samples.lease(p, key=key, data={"of": key})).lease for key in ("a", long)}
    await samples.lease(p, key="not asked for")
    await samples.lease(p, key="expired", ttl=_MS)
    t.clock.advance(1)
    impossible = ["", long + "x", long + " ", "x" * 100_000, "a\x00", "a\ud800", "' OR ''='"]
    for key in impossible:
        t.same(await p.mark_lease_cancel(key), False, f"mark_lease_cancel({show(key)})")
    for keys in ([], ["a"], [long, "a", "free", "expired", "a"], impossible, [*impossible, "a"]):
        found = sorted(await p.get_leases(keys), key=lambda lease: lease.key)
        t.same(found, [live[key] for key in live if key in keys], f"get_leases({show(keys)})")


@rule(
    "leases.get-many",
    """`get_leases` takes any number of keys, repeats included. The kit tries 70,000, of which 110
    are held, and 300,000 at thorough effort.""",
    needs="leases",
    example="await p.get_leases(every_run_key)",
    effort=Effort.STANDARD,
)
async def get_many(t: Trial) -> None:
    """One bound variable for each key runs into the database's limit. Pass them as one array, or
    drop repeats and then ask in batches."""
    held = [f"held-{n:03}" for n in range(110)]
    await samples.in_bulk(len(held), lambda n: samples.lease(t.provider, key=held[n]))
    asked = scattered(held, t.scaled(70_000, 70_000, 300_000))
    with t.patience(20):
        found = await t.provider.get_leases(asked)
    t.same(sorted(_keys(found)), held, f"the keys found among {len(asked):,}")


@rule(
    "leases.list-expired",
    """`list_expired_leases` gives at most `limit` expired leases, none with `limit=0`. The earliest
    `expires_at` comes first; equal ones come in any order.""",
    needs="leases",
    example="await p.list_expired_leases(limit=2)  # the two that expired first",
)
async def list_expired(t: Trial) -> None:
    """Sort by the present `expires_at` before applying the limit. To MongoDB, a limit of 0 means no
    limit."""
    p = t.provider
    for key, ms in {"live": 5000, "a": 1, "d": 20, "tie 1": 1000, "b": 3, "tie 2": 1000}.items():
        await samples.lease(p, key=key, ttl=ms * _MS)
    await p.renew_lease(key="a", owner=samples.LEASE_OWNER, ttl=100 * _MS)
    t.same(await p.list_expired_leases(), [], "list_expired_leases while all are live")
    t.clock.advance(2)
    for limit in (0, 1, 2, 3, 5, 6):
        keys = _keys(await p.list_expired_leases(limit=limit))
        expected = ["b", "d", "a", "tie 1", "tie 2"][:limit]
        t.same(keys[:3] + sorted(keys[3:]), expected, f"list_expired_leases({limit=})")
    t.same(len(await p.list_expired_leases(limit=4)), 4, "the length when the limit splits a tie")


@rule(
    "leases.list-prefix",
    """`prefix` keeps the expired leases whose key starts with that very text, before `limit`
    applies. It is case-sensitive, and no character in it has a special meaning. The default, `""`,
    keeps all.""",
    needs="leases",
    example='await p.list_expired_leases(prefix="run_")  # "run_1", but not "run-1" or "RUN_1"',
)
async def list_prefix(t: Trial) -> None:
    """`LIKE`, `GLOB` and regular expressions need escaping, and SQLite's `LIKE` ignores case. A
    range up to the prefix plus U+FFFF misses higher characters."""
    p = t.provider
    keys = ["xa_1", "A_1", "ab1", "a_2", "a_1", "a_", "a%1", "a.1", "a\\1", "a*1", "a[b]", "a 1"]
    keys += [f"a_{_FACE}", "a_\U0010ffff", "a`", "é1", "e1", "$a", "x" * 128]
    for ms, key in enumerate(keys, 1):
        await samples.lease(p, key=key, ttl=ms * _MS)
    await samples.lease(p, key="a_ live")
    t.clock.advance(1)
    prefixes = ["", "a", "A", "a_", "a_1", "a%", "%", "a.", "a\\", "a*", "a?", "a[", "a[b]", "a "]
    prefixes += ["(", "'", "1", "é", "e", "$a", f"a_{_FACE}", "a_\U0010ffff", "a\x00", "a\ud800"]
    for prefix in (*prefixes, "x" * 128, "x" * 129):
        matches = [key for key in keys if key.startswith(prefix)]
        found = await p.list_expired_leases(prefix=prefix)
        t.same(_keys(found), matches, f"list_expired_leases(prefix={show(prefix)})")
    found = await p.list_expired_leases(prefix="a_", limit=2)
    t.same(_keys(found), ["a_2", "a_1"], "list_expired_leases(prefix='a_', limit=2)")


@rule(
    "leases.list-limits",
    """The `limit` of `list_expired_leases` defaults to 100 and is capped at 1,000. `get_leases` has
    no such cap.""",
    needs="leases",
    example="await p.list_expired_leases(limit=5000)  # the earliest 1,000",
    effort=Effort.STANDARD,
)
async def list_limits(t: Trial) -> None:
    """Take `min(limit, 1000)`, after sorting."""
    p, keys = t.provider, [f"key-{n:04}" for n in range(1001)]
    await samples.in_bulk(1001, lambda n: samples.lease(p, key=keys[n], ttl=(1001 - n) * _MS))
    t.same(sorted(_keys(await p.get_leases(keys))), keys, "get_leases of 1,001 live leases")
    t.clock.advance(2)
    earliest = keys[::-1]
    t.same(_keys(await p.list_expired_leases()), earliest[:100], "the list with no limit given")
    for limit in (1000, 1001, 10**6):
        found = await p.list_expired_leases(limit=limit)
        t.same(_keys(found), earliest[:1000], f"list_expired_leases({limit=}) of 1,001")
