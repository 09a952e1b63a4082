"""What passes between the host and an open submission's sandbox, which answers one request and is then killed."""

from typing import Any

from sandbox.messages import Array, Inputs, Message

MAX_MODEL_BYTES = 60 << 20  # a little under the limit on any reply


class Import(Message, frozen=True):
    """Import the submission, and check that it defines `fit` and `score`. It is given no episode."""

    entry: str
    seed: int


class Imported(Message, frozen=True):
    pass


class Fit(Message, frozen=True):
    entry: str
    seed: int
    spec: dict[str, Any]
    inputs: Inputs
    values: Array
    group: list[int] | None = None  # None if the episodes are independent


class Pickled(Message, frozen=True):
    model: bytes  # the host must never unpickle this


class Predict(Message, frozen=True):
    entry: str
    seed: int
    model: bytes
    inputs: Inputs


class Predicted(Message, frozen=True):
    scores: bytes  # float64 [N, K]; the host knows the shape, and so need not trust the sandbox for it


OpenRequest = Import | Fit | Predict
