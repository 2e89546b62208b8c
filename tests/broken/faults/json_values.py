"""JSON that does not read back as it should, each in one field."""

import json
import math
import re
from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from conformance import UNSET, ValidationError
from tests.broken.bases import Memory, changed, each_leaf
from tests.broken.kinds import Kind
from tests.broken.registry import fault


@fault(Kind.PARSED_TEXT, "text.exact")
class ContentParsedIfItCanBe(Memory):
    """Text and parts share a column, and whatever parses as JSON is taken for parts."""

    async def _get_message(self, id):
        message = await super()._get_message(id)
        if message and isinstance(message.content, str):
            with suppress(ValueError):
                message.content = json.loads(message.content)
        return message


@fault(Kind.PARSED_TEXT, "json.strings")
class DatesRevived(Memory):
    """Text in a state that looks like a date reads back as a datetime."""

    async def _get_conversation(self, id):
        def revived(text):
            return datetime.fromisoformat(text) if re.fullmatch(r"[\d-]{10}T.*Z", text) else text

        found = await super()._get_conversation(id)
        return found and replace(found, state=each_leaf(found.state, str, revived))


@fault(Kind.NUMBERS, "json.numbers")
class IntegersThroughDoubles(Memory):
    """The integers of `usage` pass through a double."""

    async def _put_task_result(self, result):
        result.usage = each_leaf(result.usage, int, lambda number: int(float(number)))
        return await super()._put_task_result(result)


@fault(Kind.NUMBERS, "json.numbers", "generated.json")
class BoolsAreIntegers(Memory):
    """`True` in a lease's data reads back as 1."""

    async def _acquire_lease(self, wanted, now):
        wanted.data = each_leaf(wanted.data, bool, int)
        return await super()._acquire_lease(wanted, now)


class EditsMetadata(Memory):
    """For mistakes that are made on a task's metadata before it is normalised."""

    async def create_task(self, **fields):
        return await super().create_task(**changed(fields, "metadata", self.edited, dict))

    def edited(self, value, depth=1):
        if depth < 6 and isinstance(value, dict):
            return {self.key(key): self.edited(item, depth + 1) for key, item in value.items()}
        if depth < 6 and type(value) is list:
            return [self.edited(item, depth + 1) for item in value]
        return self.leaf(value)

    def key(self, key):
        return key

    def leaf(self, value):
        return value


@fault(Kind.NAN, "json.conversions")
class NanIsZero(EditsMetadata):
    """NaN is stored as 0."""

    def leaf(self, value):
        return 0 if isinstance(value, float) and math.isnan(value) else value


@fault(Kind.ALTERED, "json.conversions")
class UnsetIsNull(EditsMetadata):
    """A key whose value is `UNSET` stays, with `None`."""

    def leaf(self, value):
        return None if value is UNSET else value


@fault(Kind.TIME, "json.conversions")
class DatetimeInIsoFormat(EditsMetadata):
    """A datetime inside JSON is written by `isoformat`."""

    def leaf(self, value):
        return value.isoformat() if isinstance(value, datetime) and value.tzinfo else value


@fault(Kind.UNCHECKED, "json.refused")
class SetsBecomeLists(EditsMetadata):
    """A set is stored as a list."""

    def leaf(self, value):
        return list(value) if isinstance(value, set) else value


@fault(Kind.NUMBERS, "json.hold-or-refuse")
class HugeIntegersRounded(EditsMetadata):
    """An integer past 64 bits becomes a float."""

    def leaf(self, value):
        return float(value) if type(value) is int and 2**63 <= abs(value) < 2**999 else value


@fault(Kind.SPECIAL_KEYS, "json.keys")
class DotsInKeysReplaced(EditsMetadata):
    """Dots in keys become underscores."""

    def key(self, key):
        return key.replace(".", "_") if isinstance(key, str) else key


@fault(Kind.WRONG_ERROR, "json.conversions")
class IntegerKeysRefused(EditsMetadata):
    """Only text will do as a key."""

    def key(self, key):
        if not isinstance(key, str):
            raise ValidationError("a key must be a str")
        return key


@fault(Kind.CUT_OFF, "json.shapes")
class NestingCountsTheRecord(Memory):
    """The 64 levels are counted from the record, so a field has 63."""

    async def _insert_message(self, message):
        self._checked_state({"metadata": message.metadata})
        return await super()._insert_message(message)
