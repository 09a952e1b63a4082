from typing import Any

from resolvent import SetTransformer


def build(spec: dict[str, Any]) -> SetTransformer:
    return SetTransformer(spec["F"])
