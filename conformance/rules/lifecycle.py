"""Capabilities, the methods that they promise, and connecting."""

import inspect
from copy import copy

from conformance.harness import Lab, RuleFailure, Trial, rule, samples, show
from conformance.harness.flags import FLAGS
from conformance.harness.tables.invocations import AREAS, NOBODY, Area, Invocation, valid_calls
from conformance.harness.watching import RETURN_TYPES, find_method
from conformance.interface import Capabilities, NotConnectedError

_LEAST_LIMIT = 256 * 1024
# A provider may be tempted to answer these without its database.
_CALLS_FOR_NOTHING = (
    Invocation("events.append", {"conversation_id": NOBODY.conversation, "events": []}),
    Invocation("events.summary", {"conversation_ids": []}),
    Invocation("get_leases", {"keys": []}),
)


async def _ask(t: Trial, method: str) -> object:
    answer = getattr(t.provider, method)()
    if inspect.iscoroutine(answer):
        answer.close()
        t.fail(f"`{method}` must be a plain method", expected="def", actual="async def")
    return answer


@rule(
    "lifecycle.capabilities",
    """`capabilities()` is a plain method that returns a `Capabilities`. Its flags are bools, and
    `max_file_bytes` and `max_state_bytes` are ints of at least 256 KiB (262,144).""",
    example="p.capabilities()  # Capabilities(max_file_bytes=2**20, max_state_bytes=2**20, ...)",
)
async def capabilities(t: Trial) -> None:
    """Return `conformance.Capabilities` itself. For no limit, claim `2**53 - 1`."""
    claimed = await _ask(t, "capabilities")
    if type(claimed) is not Capabilities:
        t.fail("wrong type from capabilities()", expected="Capabilities", actual=show(claimed))
    for flag in FLAGS:
        value = getattr(claimed, flag)
        t.same(value, bool(value), f"capabilities().{flag}")
    for name in ("max_file_bytes", "max_state_bytes"):
        limit = getattr(claimed, name)
        if type(limit) is not int or limit < _LEAST_LIMIT:
            expected = f"an int of at least {_LEAST_LIMIT:,}"
            t.fail(f"wrong capabilities().{name}", expected=expected, actual=show(limit))


@rule(
    "lifecycle.capabilities-stable",
    """`capabilities()` works while disconnected, and gives the same answer before connecting,
    while connected, with data stored and after disconnecting.""",
    example="""before = p.capabilities()
    await p.connect()
    p.capabilities() == before  # True""",
)
def capabilities_stable(lab: Lab) -> None:
    """Build the capabilities from the provider's options, not from its connection or its data."""
    expected = copy(lab.capabilities)
    with lab.trial(connect=False) as t:
        t.same(t.run(_ask(t, "capabilities")), expected, "capabilities() before connect()")
        t.run(t.provider.connect())
        lab.check_empty(t)
        t.same(t.run(_ask(t, "capabilities")), expected, "capabilities() after connect()")
        t.run(samples.family(t))
        t.same(t.run(_ask(t, "capabilities")), expected, "capabilities() with data stored")
        t.run(t.provider.disconnect())
        t.same(t.run(_ask(t, "capabilities")), expected, "capabilities() after disconnect()")


@rule(
    "lifecycle.methods",
    """A provider has every method of the core, and every method of each capability that it claims.
    It needs no base class, and may leave out the methods, arguments and fields of other flags.""",
    example="p.capabilities().leases and p.acquire_lease  # claimed, so it is there",
    cases=AREAS,
    all_at_quick=True,
)
async def methods(t: Trial, area: Area) -> None:
    """Implement the missing methods, or stop claiming the capability that they belong to."""
    wanted = [name for name in RETURN_TYPES if "connect" not in name and Area.of(name) == area]
    if missing := [name for name in wanted if not callable(find_method(t.provider.raw, name))]:
        reason = f"{area.name} is claimed" if area.needs else "they belong to the core"
        raise RuleFailure(
            f"methods are missing, although {reason}: {', '.join(missing)}",
            cause=f"`{missing[0]}` is not implemented",
        )


@rule(
    "lifecycle.repeatable",
    """`connect` and `disconnect` may each be repeated: a second `connect` keeps the data, and one
    `disconnect` undoes any number of them. `is_connected()` is a plain method that works at all
    times and returns a bool: whether the last of the two was `connect`.""",
    example="""await p.connect(); await p.connect()
    await p.disconnect()
    p.is_connected()  # False""",
)
def repeatable(lab: Lab) -> None:
    """Have each of the two return at once when the provider is in that state already."""
    with lab.trial(connect=False) as t:
        p = t.provider

        def step(method: str, when: str) -> None:
            t.run(p.call(method))
            answer = t.run(_ask(t, "is_connected"))
            t.same(answer, method == "connect", f"is_connected() after {when}")

        # A factory may hand out a provider that it has connected.
        answer = t.run(_ask(t, "is_connected"))
        t.same(answer, bool(answer), "is_connected() of a new provider")
        if answer:
            t.run(p.get_conversations())
        else:
            step("disconnect", "disconnect() of a provider that never connected")
        step("connect", "connect()")
        lab.check_empty(t)
        ids = t.run(samples.family(t))
        before = t.run(samples.snapshot(t, files=[ids.file]))
        step("connect", "a second connect()")
        after = t.run(samples.snapshot(t, files=[ids.file]))
        t.same(after, before, "the store after a second connect()")
        step("disconnect", "two connect() and one disconnect()")
        step("disconnect", "a second disconnect()")


@rule(
    "lifecycle.reconnect",
    """A provider can connect again after a disconnect, and then works as before. With `persistent`
    it finds its data; without, the data may be gone.""",
    example="""await p.disconnect(); await p.connect()
    await p.create_conversation(agent_id="a")  # works""",
)
async def reconnect(t: Trial) -> None:
    """Make the pool or client in `connect`, not in `__init__`: a closed one may never reopen."""
    for _ in range(2):
        ids = await samples.family(t)
        before = await samples.snapshot(t, files=[ids.file])
        t.same(await t.provider.get_file_content(ids.file), samples.FILE["content"], "a new file")
        await t.provider.disconnect()
        await t.provider.connect()
        t.same(t.provider.is_connected(), True, "is_connected() after connecting again")
        if t.claims("persistent"):
            after = await samples.snapshot(t, files=[ids.file])
            t.same(after, before, "the store after disconnect() and connect()")


@rule(
    "lifecycle.not-connected",
    """Before `connect` and after `disconnect`, every data call raises `NotConnectedError`. That
    error comes first: ahead of a bad argument or an unknown record, and even for an empty batch
    or an empty list of ids.""",
    example="""await p.disconnect()
    await p.get_conversation(42)  # NotConnectedError""",
    cases=AREAS,
)
def not_connected(lab: Lab, area: Area) -> None:
    """Check the connection on the first line of every method, and never connect on demand."""

    async def refuses_all(t: Trial, ids: samples.Family, when: str) -> None:
        calls = [call for call in valid_calls(ids, t.claimed) if Area.of(call.method) == area]
        attempts = [(call, "") for call in calls] + [
            (call.but(name, bad), f" with {name}={show(bad)}")
            for call in calls
            for name, _ in call.parameters()
            for bad in ({1}, "", 0)
        ]
        attempts += [(c, " of nothing") for c in _CALLS_FOR_NOTHING if Area.of(c.method) == area]
        for call, given in attempts:
            await t.raises(NotConnectedError, call.on(t.provider), f"{call.method}{given} {when}")

    with lab.trial() as t:
        ids = t.run(samples.family(t))
        t.run(samples.snapshot(t, files=[ids.file]))  # Fills any cache that could answer later.
        t.run(t.provider.disconnect())
        t.run(refuses_all(t, ids, "after disconnect()"))
    # Second, because by now the factory is known to hand out no real data that a call could harm.
    with lab.trial(connect=False) as t:
        if not t.run(_ask(t, "is_connected")):
            t.run(refuses_all(t, ids, "before connect()"))
