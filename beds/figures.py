"""How an estimated figure is reported. This module is light to import, since clients use it too."""

import math

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """The base of every result: it is immutable, and holds only finite numbers."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Interval(Record):
    """An estimate, with its 95% interval."""

    value: float
    low: float
    high: float


def figure(value: float, signed: bool = False) -> str:
    """Write a score or a gain with four decimals, or with three significant digits if it is smaller than 0.001."""
    return format(value, "+" * signed + (".3g" if 0 < abs(value) < 0.001 else ".4f"))


def format_interval(interval: Interval, sign: str = "") -> str:
    """Return text such as `0.0593 (0.0571 to 0.0615)`. With `sign="+"`, as for a gain, each number shows its sign."""
    value, low, high = rounded(interval, sign)
    return f"{value} ({low} to {high})"


def rounded(interval: Interval, sign: str = "") -> list[str]:
    """Return the value and both ends as text, with enough digits to show the interval's width."""
    numbers = [each + 0.0 for each in (interval.value, interval.low, interval.high)]  # which turns -0 into 0
    size = max(map(abs, numbers)) or 1.0
    last_digit = math.floor(math.log10(max(interval.high - interval.low or size / 10, size * 1e-9) / 5)) - 1
    if 1e-4 <= size < 1e7:
        return [f"{each:{sign}.{max(0, -last_digit)}f}" for each in numbers]
    return [f"{each:{sign}.{max(1, math.floor(math.log10(size)) - last_digit)}e}" for each in numbers]
