"""The mutants that are left out of the count, from the files in left_out/."""

from pathlib import Path

import msgspec

from ci.mutation.mutants import Name

FOLDER = Path(__file__).with_name("left_out")


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    file: str
    function: str
    before: str
    after: list[str]
    occurrence: int = 1
    why: str = ""


class _Group(msgspec.Struct, forbid_unknown_fields=True):
    reason: str
    mutants: list[_Entry]


def load_exclusions() -> dict[Name, str]:
    """Each mutant that is left out, and the name of its group."""
    return {
        Name(entry.file, entry.function, entry.before, after, entry.occurrence): path.stem
        for path in sorted(FOLDER.glob("*.toml"))
        for entry in msgspec.toml.decode(path.read_bytes(), type=_Group).mutants
        for after in entry.after
    }
