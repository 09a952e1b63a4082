"""All that passes between the host and a sandbox: MessagePack structs, each behind its length."""

import struct
from math import prod
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np
from msgspec import Meta, Struct

from resolvent.convergence import Progress, Schedule
from resolvent.objectives import ObjectiveName

LENGTH = struct.Struct("<I")
# On the log stream, what comes before this is the libraries' start-up noise, and not the submission's.
START_MARK = b"\0start\n"


class Message(Struct, tag=True, frozen=True, forbid_unknown_fields=True):
    pass


class Array(Struct, frozen=True):
    dtype: Literal["float32", "float64", "bool"]
    shape: list[int]
    data: memoryview

    @classmethod
    def of(cls, array: np.ndarray) -> Self:
        return cls(array.dtype.name, list(array.shape), array.ravel().view(np.uint8).data)  # type: ignore[arg-type]

    def read(self) -> np.ndarray:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


class Inputs(Struct, frozen=True):
    features: Array
    mask: Array | None

    @classmethod
    def of(cls, features: np.ndarray, mask: np.ndarray | None) -> Self:
        return cls(Array.of(features), None if mask is None else Array.of(mask))


class Budget(Struct, frozen=True):
    numbers: int
    flops: int
    operations: int


class NodeShapes(Struct, frozen=True, array_like=True):
    inputs: list[list[int]]
    outputs: list[list[int]]

    @property
    def size(self) -> int:
        return prod(self.outputs[0]) if self.outputs else 0


class Model(Struct, frozen=True):
    """A graph with one set of values for its tensors."""

    graph: bytes
    tensors: bytes
    batch: int
    # For the train and the eval trace, the most elements that each node was counted for.
    sizes: tuple[list[int], list[int]] | None = None


class Ready(Message, frozen=True):
    code: str  # digest of the sandbox's copy of our code


class Unready(Message, frozen=True):
    cause: str


class Refused(Message, frozen=True):
    """The submission's fault. It can forge this, but only against itself."""

    stage: Literal["isolation", "seal", "budget"]
    code: Annotated[str, Meta(pattern=r"^[a-z_]{1,40}\Z")]
    reason: Annotated[str, Meta(max_length=4000)]


class Seal(Message, frozen=True):
    sources: dict[str, bytes]
    entry: str
    spec: dict[str, Any]
    seeds: list[int]
    batch: int
    steps: int
    padded: bool = False
    tripwire: bool = True
    compare: bool = True  # the graph with the module
    budget: Budget | None = None  # stop early, instead of running out of time, once this is passed


class Sealed(Message, frozen=True):
    graph: bytes
    tensors: list[bytes]  # one for each seed


class Survey(Message, frozen=True):
    model: Model
    inputs: Inputs


class Surveyed(Message, frozen=True):
    shapes: tuple[list[NodeShapes], list[NodeShapes]]


class Hold(Message, frozen=True):
    """The training features, for every `Train` that follows."""

    inputs: Inputs


class Held(Message, frozen=True):
    pass


class Train(Message, frozen=True):
    """One training run, from the tensors in `model`, on the features of the last `Hold`."""

    model: Model
    values: Array
    held_back: Array  # [N], True for the episodes on which progress is checked
    objective: ObjectiveName
    schedule: Schedule
    recipe_steps: int
    seed: int
    weight_decay: float = 0.0
    emphasis: float = 1.0


class Trained(Message, frozen=True):
    tensors: bytes
    state_dict: bytes  # the same values, under the names that the author's module gives them
    losses: list[float]
    progress: Progress


class Score(Message, frozen=True):
    models: list[Model]
    inputs: Inputs
    seed: int
    replace_unsolvable: bool = False  # for probes: a matrix that cannot be factored is replaced by the identity


class Scored(Message, frozen=True):
    scores: Array  # [models, N, K]


class Inspect(Message, frozen=True):
    model: Model
    inputs: Inputs
    seed: int
    real: bool = True  # the episodes are the bed's own, and not distorted ones


class Solve(Struct, frozen=True):
    """What the matrices of one solving node were like, at their worst."""

    op: Annotated[str, Meta(max_length=64)]
    influence: float  # how far the scores move when its result is disturbed, as a share of their spread
    radius: float  # spectral radius of I - M
    least_entry: float  # of I - M
    greatest_row_sum: float
    row_sum_spread: float  # within one matrix, leaving out rows of zeros


class Inspected(Message, frozen=True):
    solves: list[Solve]


Request = Seal | Survey | Hold | Train | Score | Inspect


def frame(message: Message) -> bytearray:
    buffer = bytearray(LENGTH.size)
    msgspec.msgpack.Encoder().encode_into(message, buffer, LENGTH.size)
    LENGTH.pack_into(buffer, 0, len(buffer) - LENGTH.size)
    return buffer
