"""Repeat a function of tensors from a recording of its kernels, as CUDA graphs do on a GPU.

On rankers this small, most of a training step goes to Python, autograd, views and allocation. A tape has none of them:
it calls the same kernels in the same order, on buffers that stay in place, and so gives the same bits.

One check cannot show that for every input, so recording and planning also avoid each kind of kernel that is known to
differ. What remains is that torch derives a few gradients, such as that of `prod`, by another formula while it is being
recorded. Those agree to rounding.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import torch
from torch import Tensor

from resolvent.tape.planning import Tape, plan
from resolvent.tape.recording import record

Function = Callable[..., list[Tensor]]

RECORDED_CALL, CHECKED_CALL = 2, 3


class Taped:
    """Calls `function`, from a tape once that has been seen to give exactly what the function gives.

    `function` takes CPU tensors of fixed shapes. It may read any other tensors, write to those in `state`, and draw
    random numbers, but its Python must do the same on every call. Its results are valid only until the next call.
    """

    def __init__(self, function: Function, state: Sequence[Tensor]) -> None:
        self._function, self._state = function, list(state)
        self._calls = 0
        self.tape: Tape | None = None

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        self._calls += 1
        # State that is part of autograd's graph makes each backward pass longer than the last.
        if self._calls == RECORDED_CALL and not any(tensor.grad_fn for tensor in self._state):
            with self._on_trial():
                self.tape = plan(record(self._function, inputs, self._state))
        elif self.tape and self._calls == CHECKED_CALL:
            return self._check(self.tape, inputs)
        elif self.tape:
            return self.tape.play(inputs)
        return self._function(*inputs)

    def _check(self, tape: Tape, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Call the function, and keep the tape only if it does the same on these inputs, which it was not made from."""
        played = None
        with self._on_trial():
            played = self._bits(tape.play(inputs))
        self.tape = None
        results = self._function(*inputs)
        if played == self._bits(results):
            self.tape = tape
        return results

    def _bits(self, results: list[Tensor]) -> list[bytes]:
        tensors = [*results, *self._state, torch.get_rng_state()]
        return [
            each.new_empty(each.numel()).copy_(each.detach().flatten()).view(torch.uint8).numpy().tobytes()
            for each in tensors
        ]

    @contextmanager
    def _on_trial(self) -> Iterator[None]:
        """Undo all that happens inside. An error there only costs the tape: the function raises its own in turn."""
        before = [tensor.detach().clone() for tensor in self._state]
        with torch.random.fork_rng(devices=[]), suppress(Exception):
            yield
        for tensor, saved in zip(self._state, before, strict=True):
            tensor.detach().copy_(saved)
