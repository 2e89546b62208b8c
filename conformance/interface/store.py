"""What the kit hands a factory: a place for one set of data."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

type DropHook = Callable[[], object]
type ContentCounter = Callable[[], int | Awaitable[int]]


@dataclass
class Store:
    """One empty place for data. Calling a factory again with it must reach the same data.

    `name` is unique, matches `[a-z][a-z0-9_]*` and has at most 24 characters, so it can serve as
    a schema, database or prefix. `directory` starts empty, and the kit removes it.
    """

    name: str
    directory: Path
    # Read by the kit; a factory sets them through the two methods.
    _drop_hook: DropHook | None = field(default=None, init=False, repr=False, compare=False)
    _content_counter: ContentCounter | None = field(
        default=None, init=False, repr=False, compare=False
    )

    def on_drop(self, fn: DropHook) -> None:
        """Run `fn()`, sync or async, once the store is finished with. The first call counts."""
        if self._drop_hook is None:
            self._drop_hook = fn

    def count_contents_with(self, fn: ContentCounter) -> None:
        """Let the kit find orphans: `fn()`, sync or async, counts the file contents held."""
        self._content_counter = fn
