"""The tables that drive the rules leave out no method, argument or field of the interface."""

import inspect
from collections import defaultdict

import pytest

from conformance import NewEvent, TaskComment
from conformance.harness.tables.invocations import EVERY_CALL
from conformance.harness.tables.writers import WRITERS
from conformance.harness.watching import RETURN_TYPES, find_method
from reference_providers.memory import MemoryProvider

# They name a record or choose a behaviour, and have rules of their own.
NOT_FIELDS = {"id", "version", "task_id", "message_id", "status", "comments", "ttl"}


def parameters(method):
    return set(inspect.signature(find_method(MemoryProvider(), method)).parameters)


def test_every_argument_of_every_method_has_a_valid_call():
    tried = defaultdict(set)
    for call in EVERY_CALL:
        tried[call.method] |= {*call.positional, *call.named}
    tried["get_conversations"].add("pinned_first")
    tried["events.list"] |= {"after", "before"}
    assert tried == {name: parameters(name) for name in RETURN_TYPES if "connect" not in name}


@pytest.mark.parametrize(
    ("label", "others"),
    [
        ("create_conversation", set()),
        ("update_conversation", set()),
        ("update_conversation_if", set()),
        ("create_message", {"conversation_id"}),
        ("update_message", set()),
        ("save_file", {"conversation_id", "content"}),
        ("create_task", set()),
        ("update_task", set()),
        ("create_task_result", set()),
        ("acquire_lease", set()),
    ],
)
def test_every_field_of_a_write_is_in_the_table(label, others):
    names = {field.name for field in WRITERS[label].fields}
    assert names == parameters(label) - NOT_FIELDS - others


@pytest.mark.parametrize(
    ("label", "record"), [("events.append", NewEvent), ("update_task.comments", TaskComment)]
)
def test_every_field_of_a_record_argument_is_in_the_table(label, record):
    assert {field.name for field in WRITERS[label].fields} == set(record.__struct_fields__)
