"""The marker for "not given", where `None` is a value of its own."""

import enum
from typing import Final, Literal


class UnsetType(enum.Enum):
    """The type of `UNSET`, JavaScript's `undefined`. An enum, so it survives copy and pickle."""

    UNSET = "UNSET"

    def __repr__(self) -> str:
        return "UNSET"

    __str__ = __repr__

    def __bool__(self) -> Literal[False]:
        return False


UNSET: Final = UnsetType.UNSET
