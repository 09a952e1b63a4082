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

    def as_gain(self) -> str:
        """Return it as text with signs, such as `+0.0593 (+0.0571 to +0.0615)`."""
        size = max(abs(self.low), abs(self.high)) or 1.0
        form = f"+.{max(4, 2 - math.floor(math.log10(size)))}f" if size > 1e-6 else "+.3g"
        value, low, high = (format(each, form) for each in (self.value, self.low, self.high))
        return f"{value} ({low} to {high})"


def figure(value: float, signed: bool = False) -> str:
    """Write a score or a gain with four decimals, or with three significant digits if it is smaller than 0.001."""
    return format(value, "+" * signed + (".3g" if 0 < abs(value) < 0.001 else ".4f"))
