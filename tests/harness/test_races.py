"""Narrow windows are hit whether a provider awaits a turn of the loop, a thread or a timer."""

import pytest

from conformance.harness.factories import Target
from conformance.harness.faults import settling
from tests.harness import racy
from tests.harness.one_case import run_case

FAULTS = [
    (racy.ChecksThenAcquires, "leases.one-winner[new-key]"),
    (racy.ChecksThenAcquires, "leases.one-winner[expired-key]"),
    (racy.ChecksThenAcquires, "concurrency.lease-history[free]"),
    (racy.RenewsAStaleCopy, "leases.pairs-at-once[renew-cancel]"),
    (racy.RenewsAStaleCopy, "leases.extend-or-take-over[renew_lease]"),
    (racy.ReleasesByKey, "leases.takeover-stands[release_lease]"),
    (racy.ComparesThenUpdates, "conversations.one-writer-wins"),
    (racy.ComparesThenUpdates, "concurrency.conversation-pairs[update_conversation_if]"),
    (racy.ReadsItsResultLater, "concurrency.own-update[message]"),
    (racy.ReadsItsResultLater, "concurrency.delete-beside-update[update_message]"),
    (racy.WritesTheTaskBack, "concurrency.different-fields[task]"),
    (racy.WritesTheTaskBack, "concurrency.delete-beside-update[update_task]"),
    (racy.InsertsAfterTheCheck, "tasks.one-result-at-once[first]"),
    (racy.InsertsAfterTheCheck, "concurrency.delete-beside-child-write[task-first-result]"),
    (racy.InsertsAfterTheCheck, "faults.cancelled-write[next-result]"),
    (racy.SweepsBeforeDeleting, "concurrency.delete-beside-child-write[conversation-append]"),
    (racy.SweepsBeforeDeleting, "concurrency.delete-beside-child-write[conversation-save_file]"),
    (racy.DeletesTheParentFirst, "faults.cancelled-delete[delete_task]"),
    (racy.StoresContentFirst, "concurrency.delete-leaves-no-content[conversation-save_file]"),
    (racy.StoresContentFirst, "faults.cancel-leaves-no-content[save_file]"),
    (racy.TouchesTheParentLater, "faults.cancelled-write[create_message]"),
    (racy.LeaksItsPool, "faults.cancel-spares-others"),
    (racy.Reserves, "events.follower-misses-nothing"),
    (racy.Reserves, "events.stop-reason-in-a-race[idle-running]"),
    (racy.ClaimsGaplessWithHoles, "faults.cancelled-write[append]"),
    (racy.ClaimsGaplessWithHoles, "faults.numbers-after-cancel"),
    (racy.HandsNumbersBack, "faults.numbers-after-cancel"),
]


@pytest.fixture(autouse=True)
def settle_quickly(monkeypatch):
    monkeypatch.setattr(settling, "SETTLING_SECONDS", 0.02)


def target_of(kind, gap):
    def factory(store):
        provider = kind(racy.GAPS[gap])
        store.count_contents_with(lambda: len(provider.contents))
        return provider

    return Target("tests.harness.racy:unused", factory)


@pytest.mark.parametrize("gap", racy.GAPS)
@pytest.mark.parametrize(("kind", "case"), FAULTS)
def test_a_window_of_one_await_is_hit(kind, case, gap):
    assert run_case(target_of(kind, gap), case).outcome == "failed"


@pytest.mark.parametrize("gap", racy.GAPS)
@pytest.mark.parametrize(
    "case",
    [
        "faults.cancelled-write[first-append]",
        "faults.cancelled-write[append]",
        "faults.numbers-after-cancel",
        "events.follower-misses-nothing",
    ],
)
def test_holes_and_parts_of_batches_pass_without_gapless_events(case, gap):
    result = run_case(target_of(racy.AdmitsItsHoles, gap), case)
    assert (result.outcome, result.failure) == ("passed", None)


def test_a_failure_shows_the_race_although_reads_followed_it():
    case = "concurrency.delete-beside-child-write[conversation-append]"
    failure = run_case(target_of(racy.SweepsBeforeDeleting, "turn"), case).failure

    racers = {call.actor: call.call.partition("(")[0] for call in failure.calls if call.actor}
    assert racers == {"caller 1": "delete_conversation", "caller 2": "events.append"}
    assert failure.is_race
