"""What a sandbox's supervisor tells the host about the program: its CPU time, its sleep, and how it ended.

Reports travel on the log stream, between the program's own output. All of that output passes through the supervisor,
which takes out the byte that starts a report, so the program can neither forge a report nor hold one back.
"""

import re

import msgspec

# No UTF-8 text holds either byte, and each decodes to U+FFFD, so swapping them does not change the log's text.
MARK, SUBSTITUTE = b"\xff", b"\xfe"
REPORT = re.compile(MARK + rb"([^\n]*)\n")


class Report(msgspec.Struct, frozen=True, array_like=True):
    cpu_seconds: float  # since the program started
    asleep_seconds: float  # since the last report
    exit_status: int | None = None  # in the last report only; negative for a signal

    def encode(self) -> bytes:
        return MARK + msgspec.json.encode(self) + b"\n"


def escape(output: bytes) -> bytes:
    return output.replace(MARK, SUBSTITUTE)


class LogSplitter:
    """Separates a log stream, which may arrive cut at any byte, into the program's output and the reports."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, data: bytes) -> tuple[bytes, list[Report]]:
        pieces = REPORT.split(self._unfinished + data)
        output, mark, rest = b"".join(pieces[::2]).partition(MARK)
        self._unfinished = mark + rest
        return output, [msgspec.json.decode(piece, type=Report) for piece in pieces[1::2]]
