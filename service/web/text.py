"""Users' text stays text: characters that could drive a terminal, or reorder a page, are spelled out."""

import re
from typing import Any

from fastapi.responses import JSONResponse
from pydantic_core import to_json

# Controls but for tab and newline, the overrides of writing direction, and surrogates, which UTF-8 cannot hold.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def spell_out(text: str) -> str:
    return UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


class SafeJSON(JSONResponse):
    """The spelling is JSON's own escape, so a parser gets the text back as it was."""

    def render(self, content: Any) -> bytes:
        return (spell_out(to_json(content).decode()) + "\n").encode()
