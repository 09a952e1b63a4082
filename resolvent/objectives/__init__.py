"""What a bed can judge a pick on. To add an objective, subclass `Objective` in a new file and list it here."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

from resolvent.objectives.base import Objective

# Each objective's name, which is also that of its file, and its class in that file.
_CLASSES = {
    "hit": "Hit",
    "success": "Success",
    "cost": "Cost",
    "reward": "Reward",
    "relevance": "Relevance",
}
OBJECTIVES: dict[str, Objective] = {
    name: resolve_name(f"{__name__}.{name}:{kind}")() for name, kind in _CLASSES.items()
}

if TYPE_CHECKING:
    ObjectiveName = str
else:
    ObjectiveName = Literal[tuple(OBJECTIVES)]  # so that manifests, messages and the OpenAPI schema list the names

__all__ = ["OBJECTIVES", "Objective", "ObjectiveName"]
