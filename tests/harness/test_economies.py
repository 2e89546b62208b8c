"""What the harness does to save time changes nothing that a rule or a factory can see."""

import asyncio
from copy import deepcopy

import pytest

from conformance import Page
from conformance.harness import Effort, Lab, samples
from conformance.harness.catalog import all_cases, all_rules
from conformance.harness.comparing import difference
from conformance.harness.copying import copied
from conformance.harness.factories import load_target
from conformance.harness.settings import Settings
from reference_providers.recycling.spares import Spares


def test_a_copy_shares_nothing_with_its_original_and_keeps_what_that_shares_within():
    twice = {"a": [1]}
    comment = samples.comment(metadata={"first": twice, "rest": (twice, bytearray(b"x"))})
    page = Page(data=[comment], total=1, limit=1, offset=0, has_more=False)
    before, copy = deepcopy(page), copied(page)
    assert copy == page
    metadata = copy.data[0].metadata
    assert metadata["first"] is metadata["rest"][0]
    metadata["first"]["a"].append(2)
    metadata["rest"][1].clear()
    copy.data.clear()
    assert page == before


@pytest.mark.parametrize(
    ("actual", "expected"), [([1, True], [1, 1]), ([0], [False]), ([2.0**53], [2**53 + 1])]
)
def test_a_list_of_scalars_is_compared_by_type_too(actual, expected):
    assert difference(actual, expected, frozenset()) is not None


def test_a_folder_is_made_when_asked_for_and_removed_with_its_store():
    with Lab(load_target("reference_providers.memory:factory"), Settings()) as lab:
        with lab.trial() as t:
            assert not t.store.location.exists()
            folder = t.store.directory
            assert list(folder.iterdir()) == []
            (folder / "data").touch()
        assert not folder.exists()


def test_quick_effort_samples_each_quick_rule_and_standard_effort_drops_no_case():
    sampled = {case.rule for case in all_cases() if case.runs_at(Effort.QUICK)}
    assert sampled == {rule for rule in all_rules() if rule.effort is Effort.QUICK}
    for case in all_cases():
        assert case.runs_at(Effort.STANDARD) == (case.rule.effort <= Effort.STANDARD)


def test_spares_stay_with_their_loop_and_are_closed_with_it():
    closed = []

    async def close(spare):
        closed.append(spare)

    async def keep_three():
        assert spares.take() is None
        for spare in "abc":
            await spares.keep(spare)
        assert (closed[-1], spares.take()) == ("c", "b")

    spares = Spares(close, most=2)
    asyncio.run(keep_three())
    asyncio.run(keep_three())
    assert closed == ["c", "a", "c", "a"]
