from typing import Any

from resolvent import OneHop


def build(spec: dict[str, Any]) -> OneHop:
    return OneHop(spec["F"])
