"""The steps of a write, and the two ways to spell them for the server."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple

from reference_providers.mongodb.values import Document

_STATEMENT_FIELDS = {"insert": "documents", "update": "updates", "delete": "deletes"}
_BULK_NAMES = {"q": "filter", "u": "updateMods"}


class Step(NamedTuple):
    """Statements of one kind on one collection."""

    kind: Literal["insert", "update", "delete"]
    collection: str
    statements: Sequence[Mapping[str, Any]]


def insert(collection: str, documents: Sequence[Mapping[str, Any]]) -> Step:
    return Step("insert", collection, documents)


def update(collection: str, where: Document, change: Any, **options: Any) -> Step:
    return Step("update", collection, [{"q": where, "u": change, **options}])


def update_each(collection: str, changes: list[tuple[Document, Document]], **options: bool) -> Step:
    return Step("update", collection, [{"q": q, "u": u, **options} for q, u in changes])


def delete(collection: str, where: Document) -> Step:
    return Step("delete", collection, [{"q": where, "limit": 0}])


def delete_ids(collection: str, ids: list[Any]) -> Step:
    return delete(collection, {"_id": {"$in": ids}})


def exists(collection: str, id: str) -> Step:
    """An update of nothing: its count tells if the document was there after the steps before."""
    return update(collection, {"_id": id}, {"$set": {}})


def command_for(step: Step, prefix: str) -> Document:
    return {step.kind: prefix + step.collection, _STATEMENT_FIELDS[step.kind]: step.statements}


def bulk_command_for(steps: Sequence[Step], namespace_prefix: str) -> Document:
    """MongoDB 8's `bulkWrite`, which takes steps on several collections in order."""
    collections = list(dict.fromkeys([step.collection for step in steps]))
    operations: list[Document] = []
    for kind, collection, statements in steps:
        target = collections.index(collection)
        if kind == "insert":
            operations += [{kind: target, "document": each} for each in statements]
        elif kind == "delete":
            operations += [
                {kind: target, "filter": each["q"], "multi": True} for each in statements
            ]
        else:
            operations += [
                {kind: target, **{_BULK_NAMES.get(key, key): value for key, value in each.items()}}
                for each in statements
            ]
    return {
        "bulkWrite": 1,
        "ops": operations,
        "nsInfo": [{"ns": namespace_prefix + name} for name in collections],
    }


def counts_by_step(steps: Sequence[Step], outcomes: list[Document]) -> list[int]:
    counts = (outcome["n"] for outcome in outcomes)
    return [sum(islice(counts, len(step.statements))) for step in steps]
