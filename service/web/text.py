"""Users' text in pages and in JSON, with its control characters escaped."""

import json
from typing import Any

from fastapi.responses import JSONResponse
from pydantic_core import to_json

from beds.escaping import escape


def escape_controls(text: str) -> str:
    """Return `text` with JSON's escapes in place of its control characters. Tabs and newlines stay."""
    return escape(text, json.dumps, keep="\t\n")


class SafeJSON(JSONResponse):
    """JSON that is safe to print. A parser still gets every string back as it was."""

    def render(self, content: Any) -> bytes:
        return (escape_controls(to_json(content).decode()) + "\n").encode()
