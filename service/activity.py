"""What the grader says that it is doing, as a terminal or a page shows it."""

import re
from typing import NamedTuple, Self


class Step(NamedTuple):
    text: str
    percent: int | None  # how far it has come, if it says

    @classmethod
    def of(cls, activity: str) -> Self:
        """Read an activity, such as "labelling decisions: 35%"."""
        found = re.fullmatch(r"(.*): (\d{1,3})%", activity)
        return cls(found[1], int(found[2])) if found else cls(activity, None)
