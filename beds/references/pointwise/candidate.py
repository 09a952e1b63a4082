from typing import Any

from resolvent import Pointwise


def build(spec: dict[str, Any]) -> Pointwise:
    return Pointwise(spec["F"])
