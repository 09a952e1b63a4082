"""How an estimated figure is reported. This module is light to import, since clients use it too."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Interval(Record):
    """An estimate, with its 95% interval."""

    value: float
    low: float
    high: float
