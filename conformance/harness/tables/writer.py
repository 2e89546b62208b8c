"""One way to write a record, with every way to read it back, and the checks that follow."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from conformance.harness.copying import copied
from conformance.harness.showing import show
from conformance.harness.tables.fields import Field
from conformance.harness.tables.invocations import Invocation
from conformance.harness.trial import Trial
from conformance.harness.watching import Provider
from conformance.interface import StorageError, ValidationError

type Values = Mapping[str, Any]
type Reader = Callable[[], Awaitable[Any]]


class Writer:
    """A subclass says how to call the provider; rules use `holds`, `refuses` and their kin."""

    label: ClassVar[str]
    fields: ClassVar[tuple[Field, ...]]
    needs: ClassVar[tuple[str, ...]] = ()
    stamps: ClassVar[tuple[str, ...]] = ()
    """The fields that the write sets from the clock."""
    keeps_fields: ClassVar[bool] = False
    """Whether a field that is not given keeps its value, as in an update."""
    always_given: ClassVar[frozenset[str]] = frozenset()
    """The required fields, where the record is itself an argument."""

    def __init__(self, t: Trial) -> None:
        self.t = t
        self._after_refusal: dict[str, Any] | None = None

    @property
    def p(self) -> Provider:
        return self.t.provider

    # What a subclass supplies

    async def start(self) -> None:
        """Store what all the writes need, such as a parent."""

    async def prepare(self) -> None:
        """Store what the next write needs."""

    def invocation(self, values: Values) -> Invocation:
        raise NotImplementedError

    def record_in(self, returned: Any) -> Any:
        return returned

    def stamped(self, now: datetime) -> Values:
        return dict.fromkeys(self.stamps, now)

    def readers(self, record: Any) -> dict[str, Reader]:
        """By the name of the call. Each gives the record, or `None`; the plain get is first."""
        raise NotImplementedError

    async def surroundings(self) -> dict[str, Any]:
        """All that the write could change, by the name of the call that shows it."""
        raise NotImplementedError

    # Fields

    @classmethod
    def fields_of[F: Field](cls, kind: type[F]) -> list[F]:
        return [field for field in cls.fields if isinstance(field, kind)]

    @classmethod
    async def open(cls, t: Trial) -> Self:
        writer = cls(t)
        await writer.start()
        return writer

    # Writing and reading

    async def write(self, values: Values) -> Any:
        self._after_refusal = None
        await self.prepare()
        return await self._send(values)

    async def _send(self, values: Values) -> Any:
        return self.record_in(await self.invocation(values).on(self.p))

    async def reads(self, record: Any, times: int = 1) -> AsyncIterator[tuple[str, Any]]:
        for call, read in self.readers(record).items():
            for _ in range(times):
                yield call, await read()

    # Checks

    async def holds(
        self, values: Values, expected: Values | None = None, *, every_read: bool = True
    ) -> None:
        """The write succeeds, and it and every read give `expected`: by default, the values."""
        written = await self.write(copied(values))
        record = self.check_returned(written, values, expected)
        await self.check_reads(record, values, every_read=every_read)

    async def holds_or_refuses(
        self,
        values: Values,
        expected: Values | None = None,
        *,
        error: type[StorageError] = ValidationError,
        every_read: bool = True,
    ) -> None:
        before = await self._before_a_refusal()
        try:
            written = await self._send(copied(values))
        except Exception as raised:
            write = self._describe(values)
            await self.t.raises(error, _raising(raised), f"{write}, which may be held or refused")
            await self._check_unchanged(before, write)
        else:
            record = self.check_returned(written, values, expected)
            await self.check_reads(record, values, every_read=every_read)

    async def refuses(
        self, attempts: Iterable[Values], error: type[StorageError] = ValidationError
    ) -> None:
        before = await self._before_a_refusal()
        for values in attempts:
            await self.t.raises(error, self._send(values), partial(self._describe, values))
        await self._check_unchanged(before, self.label)

    def check_returned(self, written: Any, values: Values, expected: Values | None = None) -> Any:
        """Check what a write returned, and give the record that reads must now show."""
        if written is None:
            self.t.fail(
                f"{self._describe(values)} wrote nothing", expected="a record", actual="None"
            )
        record = replace(written, **(values if expected is None else expected))
        if not self.t.equal(written, record):
            self.t.same(written, record, f"what {self._describe(values)} returned")
        return record

    async def check_reads(self, record: Any, values: Values, *, every_read: bool = True) -> None:
        async for call, read in self.reads(record):
            if not self.t.equal(read, record):
                self.t.same(read, record, f"{call} after {self._describe(values)}")
            if not every_read:
                break

    async def _before_a_refusal(self) -> dict[str, Any]:
        known, self._after_refusal = self._after_refusal, None
        if known is not None:
            return known
        await self.prepare()
        self.t.clock.advance(ms=1)  # So that a touched `updated_at` shows.
        return copied(await self.surroundings())

    async def _check_unchanged(self, before: dict[str, Any], refused: str) -> None:
        for call, seen in (await self.surroundings()).items():
            self.t.same(seen, before[call], f"{call} changed, although {refused} was refused")
        self._after_refusal = before

    def _describe(self, values: Values) -> str:
        given = ", ".join(f"{name}={show(value, 120)}" for name, value in values.items())
        return f"{self.label} with {given}" if given else self.label


async def _raising(error: Exception) -> None:
    raise error
