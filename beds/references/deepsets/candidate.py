from typing import Any

from resolvent import DeepSets


def build(spec: dict[str, Any]) -> DeepSets:
    return DeepSets(spec["F"])
