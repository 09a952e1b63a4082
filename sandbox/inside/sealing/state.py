"""The tensors that a module keeps between calls, which become the graph's stored tensors."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from sandbox.graph import DTYPES, FIRST_STORED, Stored
from sandbox.inside.faults import Fault, current_line


class State:
    """Gives a slot to each parameter and buffer, and then to any other tensor that a trace meets."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.tensors: list[Tensor] = []
        self._slots: dict[int, int] = {}
        self._literals: dict[tuple[object, ...], int] = {}
        self._first_values: list[Tensor] = []
        self._parameters = {id(parameter) for parameter in module.parameters()}
        for tensor in (*module.parameters(), *module.buffers()):
            self.slot_of(tensor)

    def slot_of(self, tensor: Tensor) -> int:
        """Return the tensor's slot, storing it if it is new. Raises `Fault` if a graph cannot store it."""
        if id(tensor) not in self._slots:
            self._check(tensor)
            self._slots[id(tensor)] = FIRST_STORED + len(self.tensors)
            self.tensors.append(tensor)
            self._first_values.append(tensor.detach().clone())
        return self._slots[id(tensor)]

    def slot_of_literal(self, tensor: Tensor) -> int:
        """A tensor written out in `forward` is made anew in each call, but is stored once."""
        content = tensor.flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().tobytes()
        key = (tensor.dtype, tensor.shape, content)
        if key not in self._literals:
            self._literals[key] = self.slot_of(tensor.clone())
        return self._literals[key]

    def buffer_places(self) -> list[tuple[dict[str, Tensor | None], str, int]]:
        """Return, for each buffer, the dict that holds it, its name there, and its slot."""
        return [
            (part._buffers, name, self.slot_of(buffer))
            for part in self.module.modules()
            for name, buffer in part._buffers.items()
            if buffer is not None
        ]

    @contextmanager
    def restored(self, changed: set[int]) -> Iterator[None]:
        """Undo what the block does to the tensors, and add the slots of those that it changed to `changed`."""
        places = self.buffer_places()
        try:
            yield
        finally:
            self._restore(places, changed)

    def _restore(self, places: list[tuple[dict[str, Tensor | None], str, int]], changed: set[int]) -> None:
        for buffers, name, slot in places:
            if buffers[name] is not self.tensors[slot - FIRST_STORED]:
                buffers[name] = self.tensors[slot - FIRST_STORED]
                changed.add(slot)
        for slot, (tensor, first) in enumerate(zip(self.tensors, self._first_values, strict=True), FIRST_STORED):
            if not torch.equal(tensor, first) and not torch.equal(tensor.nan_to_num(), first.nan_to_num()):
                tensor.data.copy_(first)
                changed.add(slot)

    def describe(self) -> list[Stored]:
        """Return the role, type, shape and state_dict names of each stored tensor."""
        names: dict[int, list[str]] = {}
        for name, tensor in self.module.state_dict(keep_vars=True).items():
            names.setdefault(id(tensor), []).append(name)
        return [
            Stored(
                "buffer" if id(tensor) not in self._parameters else "parameter" if tensor.requires_grad else "frozen",
                str(tensor.dtype).removeprefix("torch."),
                list(tensor.shape),
                names.get(id(tensor), []),
            )
            for tensor in self.tensors
        ]

    def _check(self, tensor: Tensor) -> None:
        dtype = str(tensor.dtype).removeprefix("torch.")
        problem = None
        if dtype not in DTYPES or tensor.layout != torch.strided or (tensor.is_complex() and tensor.requires_grad):
            problem = f"A {dtype} tensor of layout {tensor.layout} cannot be stored. Use dense, real parameters."
        elif tensor._backward_hooks:
            problem = "A parameter has a backward hook, which a graph cannot keep. Remove it."
        elif tensor.requires_grad and id(tensor) not in self._parameters:
            problem = (
                "This uses a trainable tensor that is not one of the module's parameters, so it would never be "
                "trained. Make layers in __init__, and keep them in nn.ModuleList or nn.ParameterList, not in a list. "
                "If it is a result kept from an earlier call, keep its .detach() in a buffer."
            )
        if problem:
            raise Fault("seal", "bad_tensor", problem, current_line())
