"""Escaping of the characters with which a user's text could drive a terminal, reorder a page or hide in plain sight."""

import re
import unicodedata
from collections.abc import Callable

CONTROL_CATEGORIES = ("Cc", "Cf", "Cs", "Zl", "Zp")
JOINERS = "\u200c\u200d"  # these format characters are part of spelling, in Persian and in emoji
NOT_PLAIN_ASCII = re.compile("[^ -~]")


def escape(text: str, quote: Callable[[str], str] = ascii, keep: str = "") -> str:
    """Return `text` with its line breaks and control characters written as escapes, but for those in `keep`.

    `quote` chooses the notation. It turns one character into a quoted literal, as `ascii` and `json.dumps` do.
    """

    def replace(found: re.Match[str]) -> str:
        char = found[0]
        is_control = unicodedata.category(char) in CONTROL_CATEGORIES and char not in JOINERS + keep
        return quote(char)[1:-1] if is_control else char

    return text if text.isprintable() else NOT_PLAIN_ASCII.sub(replace, text)
