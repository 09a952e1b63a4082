"""What a bed can judge a pick on. To add an objective, subclass `Objective` in a new file and list it here."""

from typing import TYPE_CHECKING, Literal

from resolvent.objectives import cost, hit, success
from resolvent.objectives.base import Objective

OBJECTIVES: dict[str, Objective] = {
    "hit": hit.Hit(),
    "success": success.Success(),
    "cost": cost.Cost(),
}

if TYPE_CHECKING:
    ObjectiveName = str
else:
    ObjectiveName = Literal[tuple(OBJECTIVES)]  # so that manifests, messages and the OpenAPI schema list the names

__all__ = ["OBJECTIVES", "Objective", "ObjectiveName"]
