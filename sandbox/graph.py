"""The sealed graph: a JSON list of tensor operations, with its tensors beside it as safetensors.

Values live in numbered slots: the features, the mask, each stored tensor, and then every node's outputs in turn.
"""

from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from sandbox.operations import RANDOM, family

FEATURES, MASK, FIRST_STORED = 0, 1, 2
MAX_NODES = 50_000

DTYPES = {
    "bool": "BOOL",
    "uint8": "U8",
    "int8": "I8",
    "int16": "I16",
    "int32": "I32",
    "int64": "I64",
    "float16": "F16",
    "bfloat16": "BF16",
    "float32": "F32",
    "float64": "F64",
    "complex64": "C64",
}
# A unit in the last place of 1, in each floating-point type.
LAST_PLACE = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23, "float64": 2.0**-52}
NOT_FINITE = ("inf", "-inf", "nan")
TORCH_NAMES = (*DTYPES, "complex128", "strided", "contiguous_format", "preserve_format", "channels_last")

Slot = Annotated[int, Meta(ge=0)]
Word = Annotated[str, Meta(max_length=64, pattern=r"^[A-Za-z0-9_.\-]*\Z")]


class Part(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Ref(Part, tag="ref", frozen=True):
    """An argument that is the tensor in a slot."""

    slot: Slot


class Named(Part, tag="named", frozen=True):
    """An argument that JSON cannot hold: one of `NOT_FINITE` or `TORCH_NAMES`, or the device `cpu`."""

    name: Word


class Complex(Part, tag="complex", frozen=True):
    real: float
    imag: float


Scalar = bool | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | float | Word | Ref | Named | Complex | None
Argument = Scalar | list[Scalar]


class Node(Part, frozen=True):
    """One call of a tensor operation."""

    op: Word  # an ATen operator and its overload, such as "add.Tensor"
    args: list[Argument]
    kwargs: dict[Word, Argument] = {}
    outputs: Annotated[int, Meta(ge=0, le=MAX_NODES)] = 1
    no_grad: bool = False

    def scalars(self) -> Iterator[Scalar]:
        for argument in (*self.args, *self.kwargs.values()):
            yield from argument if isinstance(argument, list) else (argument,)

    def inputs(self) -> list[int]:
        return [scalar.slot for scalar in self.scalars() if isinstance(scalar, Ref)]

    def samples(self) -> bool:
        """Whether it draws random numbers. Dropout does so only in training, and at a rate above zero."""
        name = family(self.op)
        if name == "scaled_dot_product_attention":
            return any(self.args[4:5])
        if name.endswith("dropout"):
            return all(self.args[1:3])
        return any(self.args[3:4]) if name == "rrelu" else name in RANDOM


class Trace(Part, frozen=True):
    """One call of the module, in train or in eval mode."""

    nodes: Annotated[list[Node], Meta(max_length=MAX_NODES)]
    scores: Slot
    penalty: Slot | None = None
    updates: list[tuple[Slot, Slot]] = []  # a buffer's slot, and the slot that replaces it after the call

    def samples(self) -> bool:
        """Whether any node draws random numbers."""
        return any(node.samples() for node in self.nodes)


class Stored(Part, frozen=True):
    """A tensor that is kept between calls. Its value is in the safetensors, under its place in `Graph.stored`."""

    role: Literal["parameter", "frozen", "buffer"]
    dtype: Word
    shape: Annotated[list[Annotated[int, Meta(ge=0, le=2**31)]], Meta(max_length=16)]
    names: list[Annotated[str, Meta(max_length=500)]] = []  # in the module's state_dict; tied weights have several


class Graph(Part, frozen=True):
    stored: Annotated[list[Stored], Meta(max_length=MAX_NODES)]
    train: Trace
    eval: Trace

    def last_place(self) -> float:
        """A unit in the last place of the narrowest type in eval mode. Features are float32, so it is never finer."""
        scalars = (scalar for node in self.eval.nodes for scalar in node.scalars())
        named = {scalar.name for scalar in scalars if isinstance(scalar, Named)}
        return max(LAST_PLACE.get(name, 0) for name in ("float32", *named, *(each.dtype for each in self.stored)))


encode_graph = msgspec.json.encode
decode_graph = msgspec.json.Decoder(Graph).decode
