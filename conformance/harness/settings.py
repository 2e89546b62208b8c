"""How hard, and how patiently, a run tries a provider."""

import enum
from dataclasses import dataclass


class Effort(enum.IntEnum):
    QUICK = 0
    STANDARD = 1
    THOROUGH = 2

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True, kw_only=True)
class Settings:
    effort: Effort = Effort.STANDARD
    seed: int = 0
    timeout: float = 30.0
    """The seconds that one provider call may take."""
