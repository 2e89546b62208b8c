"""Compare what the writers were told with what the database holds."""

from collections import defaultdict
from itertools import pairwise

from tests.outages.workload import AGENT, BATCH, DONE, REFUSED, UNAVAILABLE, file_content

LONGEST_WAIT_SECONDS = 10


async def audit(provider, targets, calls):
    """Every broken promise, as a sentence."""
    by_operation = defaultdict(list)
    for call in calls:
        by_operation[call.operation].append(call)
    stored = await _stored(provider, targets, len(by_operation["claim"]))
    counter = await provider.get_conversation(targets.counter)
    return [
        *bad_endings(calls),
        *(fault for name in stored for fault in _mismatches(by_operation[name], stored[name])),
        *_bad_numbers(stored["events"], gapless=provider.capabilities().gapless_events),
        *_miscounted_updates(by_operation["update"], counter.version),
        *_shared_locks(calls),
        *[
            f"the file {token} has a record and not its content"
            for token, id in stored["file"]
            if await provider.get_file_content(id) != file_content(token)
        ],
    ]


async def _stored(provider, targets, most_claims):
    """For each operation, a (token, result) pair for each write that the database holds."""
    messages = await _all(provider.get_messages, targets.chat)
    files = await _all(provider.list_files, targets.chat)
    conversations = await _all(provider.get_conversations, agent_id=AGENT)
    tasks = await _all(provider.get_tasks, agent_id=AGENT)
    ledger = await provider.get_conversation(targets.ledger)
    claims = await provider.get_leases([f"claim-{n + 1}" for n in range(most_claims)])
    batches, after = defaultdict(list), 0
    while events := (await provider.events.list(targets.chat, after=after)).events:
        for event in events:
            batches[event.data["token"]].append(event.seq)
        after = events[-1].seq
    return {
        "message": [(message.content, message.id) for message in messages],
        "file": [(file.name, file.id) for file in files],
        "conversation": [(conversation.title, conversation.id) for conversation in conversations],
        "task": [(task.input, task.id) for task in tasks],
        "swap": [(token, n) for n, token in enumerate(ledger.state.get("tokens", []), 1)],
        "claim": [(lease.owner, lease.key) for lease in claims],
        "events": list(batches.items()),
    }


async def _all(read_page, *arguments, **filters):
    records = []
    while page := (await read_page(*arguments, **filters, limit=100, offset=len(records))).data:
        records += page
    return records


def bad_endings(calls):
    for call in calls:
        if call.outcome not in (DONE, REFUSED, UNAVAILABLE):
            yield f"{call.operation} {call.token} raised {call.outcome}"
        if (seconds := call.ended - call.began) > LONGEST_WAIT_SECONDS:
            yield f"{call.operation} {call.token} took {seconds:.1f} s to be {call.outcome}"


def _mismatches(calls, stored):
    results = defaultdict(list)
    for token, result in stored:
        results[token].append(result)
    for call in calls:
        found = results[call.token]
        if len(found) > 1:
            yield f"{call.operation} {call.token} is stored {len(found)} times"
        elif call.outcome == DONE and found != [call.result]:
            yield f"{call.operation} {call.token} returned {call.result}, but stored is {found}"
        elif call.outcome == REFUSED and found:
            yield f"{call.operation} {call.token} was refused, and is stored"


def _bad_numbers(batches, *, gapless):
    """Only a provider that does not claim `gapless_events` may keep part of a failed batch."""
    for token, numbers in batches:
        if len(numbers) > BATCH or (gapless and len(numbers) < BATCH):
            yield f"the batch {token} of {BATCH} events is stored as {numbers}"
    numbers = [number for _, numbers in batches for number in numbers]
    if gapless and max(numbers, default=0) != len(numbers):
        yield f"{len(numbers)} events have numbers up to {max(numbers)}"


def _miscounted_updates(calls, version):
    """Each update takes the next version, so a lost or doubled one shows in the count."""
    returned = [call.result for call in calls if call.outcome == DONE]
    if len(set(returned)) < len(returned):
        yield "two updates returned the same version"
    if not max(returned, default=0) <= version <= len(calls):
        yield f"{len(returned)} of {len(calls)} updates returned, but the version is {version}"


def _shared_locks(calls):
    """A writer surely holds the lock from the answer to `lock` until it next calls `unlock`."""
    holding_since, tenures = {}, []
    for call in calls:
        if call.operation == "lock" and call.outcome == DONE:
            holding_since[call.writer] = call.ended
        elif call.operation == "unlock" and call.writer in holding_since:
            tenures.append((holding_since.pop(call.writer), call.began, call.writer))
            if call.outcome == REFUSED:
                yield f"{call.writer} was given the lock, and did not hold it at its release"
    for (_, until, first), (since, _, second) in pairwise(sorted(tenures)):
        if since < until:
            yield f"{first} and {second} held the lock at once"
