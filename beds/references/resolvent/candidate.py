from typing import Any

from resolvent import Resolvent


def build(spec: dict[str, Any]) -> Resolvent:
    return Resolvent(spec["F"])
