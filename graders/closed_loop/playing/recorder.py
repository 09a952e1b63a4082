"""The reranker that a task is given. It checks each call, passes it to the arm, and records what `improve` needs."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import torch

from graders.closed_loop.playing.episode import Episode, Trace
from graders.closed_loop.playing.sampler import Sampler, Sampling
from resolvent.errors import TaskError
from resolvent.reranker import Array, Reranker, ValueReranker, as_tensor, like

MEASURES = ("cost", "success")
MAX_STATES = 256  # kept of one episode; a longer one is thinned evenly
MAX_COLUMNS = 4096  # for learning, which takes their covariance
SAMPLED_CANDIDATES = 8
START_NUMBERS = 32


class Recorder(Reranker):
    """Serves one call of a task, which plays `seeds`. Raises `TaskError` for a call that breaks the interface."""

    def __init__(self, arm: Reranker, seeds: Sequence[int], is_batched: bool, keeps_traces: bool) -> None:
        self.arm = arm.start(seeds) if isinstance(arm, Sampling) else arm
        self.seeds, self.keeps_traces = seeds, keeps_traces
        self.batch_shape = (len(seeds),) if is_batched else ()
        self.fault: TaskError | None = None  # kept, since the task may catch it
        self.faulty_seed: int | None = None
        self._is_checked = type(arm) not in (Reranker, ValueReranker)
        self._columns: int | None = None
        self._calls = 0
        self._start: list[np.ndarray] = []
        self._states: list[np.ndarray] = []  # each [B, D], where B is 1 for a task that is not batched
        self._paid: list[np.ndarray] = []
        self._planned: list[np.ndarray] = []
        self._samples: list[tuple[np.ndarray, np.ndarray]] = []
        self._latest: tuple[Any, Any] | None = None  # the predicted ends and costs of the last call since `observe`

    def observe(self, state: Any, cost_so_far: Any = 0.0) -> None:
        states, paid = self._numbers(state, "a state"), self._numbers(cost_so_far, "cost_so_far")
        if states.ndim != len(self.batch_shape) + 1 or states.shape[:-1] != self.batch_shape:
            self._fail(f"observe takes a state {self._shape('D')}, not {list(states.shape)}.")
        if paid.size != 1 and paid.shape != self.batch_shape:
            self._fail(f"cost_so_far must be one number for each episode, not {list(paid.shape)}.")
        self._check_columns(states.shape[-1], "a state")
        states = states.astype(np.float32).reshape(len(self.seeds), -1)
        paid = np.full(len(self.seeds), paid.reshape(-1), float)
        if not (np.isfinite(states).all() and np.isfinite(paid).all()):
            row = int((np.isfinite(states).all(1) & np.isfinite(paid)).argmin())
            where = np.flatnonzero(~np.isfinite(states[row]))
            what = f"column {where[0]} of a state" if len(where) else "cost_so_far"
            self._fail(f"observe was given NaN or infinity in {what}.", row)
        if not self._start:
            self._start.append(_thinned(states))
        if self.keeps_traces:
            self._end_decision()
            self._states.append(states)
            self._paid.append(paid)
        if self._is_checked and hasattr(self.arm, "observe"):
            self.arm.observe(state, cost_so_far)

    def costs(
        self, predicted: Any, base_costs: Array, features: Any = None, realised: Callable[[], Any] | None = None
    ) -> Array:
        shape, base_shape = tuple(np.shape(predicted)), tuple(np.shape(base_costs))
        leading = len(self.batch_shape)
        if len(shape) < leading + 2 or shape[:-1] != base_shape or shape[:leading] != self.batch_shape or 0 in shape:
            self._fail(
                f"costs takes predicted states {self._shape('K', 'D')} and base costs {self._shape('K')}, "
                f"not {list(shape)} and {list(base_shape)}."
            )
        self._check_columns(shape[-1], "a predicted state")
        if not self._calls:
            self._start.append(_thinned(self._numbers(base_costs, "base costs").reshape(len(self.seeds), -1)))
        self._calls += 1
        if self.keeps_traces and self._latest is None and len(self._states).bit_count() == 1:
            self._sample(predicted, base_costs)  # at decisions 1, 2, 4, 8 and so on
        optional = {name: each for name, each in (("features", features), ("realised", realised)) if each is not None}
        costs = self.arm.costs(predicted, base_costs, **optional)
        if self._is_checked:
            costs = self._checked(costs, predicted, base_costs)
        self._latest = predicted, costs
        return costs

    def episodes(self, returned: Any) -> list[Episode]:
        """Return the episodes that were played, given what the task `returned`."""
        if self.fault:
            raise self.fault
        outcomes = self._outcomes(returned)
        start = np.concatenate([np.empty((len(self.seeds), 0), np.float32), *self._start], 1)
        traces = self._traces() if self.keeps_traces and (self._states or self._calls) else [None] * len(self.seeds)
        return [
            Episode(
                seed,
                {name: outcomes[name][row] for name in outcomes},
                self._columns,
                self._calls,
                start[row],
                trace,
                self.arm.decisions(row) if isinstance(self.arm, Sampler) else (),
            )
            for row, (seed, trace) in enumerate(zip(self.seeds, traces, strict=True))
        ]

    def _outcomes(self, returned: Any) -> dict[str, list[float]]:
        if self.batch_shape and isinstance(returned, list) and all(isinstance(each, Mapping) for each in returned):
            returned = {
                name: [each[name] for each in returned] for name in MEASURES if all(name in e for e in returned)
            }
        if not isinstance(returned, Mapping) or all(returned.get(name) is None for name in MEASURES):
            self._fail(f'It must return a dict with "cost", "success" or both, not {returned!r:.80}.')
        outcomes = {}
        for name in (name for name in MEASURES if returned.get(name) is not None):
            values = self._numbers(returned[name], f'"{name}"').astype(float).reshape(-1)
            if len(values) != len(self.seeds):
                self._fail(f'It must return one "{name}" for each episode, not {len(values)} for {len(self.seeds)}.')
            outcomes[name] = values.tolist()
            for row, value in enumerate(outcomes[name]):
                if not (math.isfinite(value) if name == "cost" else value in (0, 1)):
                    wanted = "a finite number" if name == "cost" else "true or false"
                    self._fail(
                        f'It returned {str(value).replace("nan", "NaN")} as "{name}", which must be {wanted}.', row
                    )
        return outcomes

    def _traces(self) -> list[Trace]:
        if not self._states:
            self._fail("It never called reranker.observe(state), so there is nothing to learn from.")
        self._end_decision()
        kept = np.unique(np.linspace(0, len(self._states) - 1, min(len(self._states), MAX_STATES)).round().astype(int))
        states, paid, planned = (
            np.stack([steps[t] for t in kept], 1) for steps in (self._states, self._paid, self._planned)
        )
        if len(kept) < len(self._states):
            planned[:] = np.nan  # the states that they led to were not kept
        shape = (len(self.seeds), 0, SAMPLED_CANDIDATES)
        ends, costs = np.empty((*shape, states.shape[2]), np.float32), np.empty(shape)
        if self._samples:
            ends, costs = (np.stack(column, 1) for column in zip(*self._samples, strict=True))
        return [Trace(*columns) for columns in zip(states, paid, planned, ends, costs, strict=True)]

    def _end_decision(self) -> None:
        """Note where the plan that was made at the latest state was predicted to end."""
        if self._states and self._latest:
            predicted, costs = self._first_sets(*self._latest)
            costs = self._numbers(costs, "costs")
            best = np.where(np.isnan(costs), np.inf, costs).argmin(1)
            self._planned.append(self._numbers(predicted[np.arange(len(best)), best], "predicted").astype(np.float32))
        elif self._states:
            self._planned.append(np.full_like(self._states[-1], np.nan))
        self._latest = None

    def _sample(self, predicted: Any, base_costs: Any) -> None:
        predicted, base_costs = self._first_sets(predicted, base_costs)
        some = (2 * np.arange(SAMPLED_CANDIDATES) + 1) * base_costs.shape[1] // (2 * SAMPLED_CANDIDATES)
        ends, costs = self._numbers(predicted[:, some], "predicted"), self._numbers(base_costs[:, some], "base costs")
        self._samples.append((ends.astype(np.float32), costs.astype(float)))

    def _first_sets(self, predicted: Any, costs: Any) -> tuple[Any, Any]:
        """Return one set of candidates for each episode: [B, K, D] and [B, K]. MPPI, for one, may pass several."""
        predicted, costs = (each if isinstance(each, torch.Tensor) else np.asarray(each) for each in (predicted, costs))
        shape = (len(self.seeds), -1, costs.shape[-1])
        return predicted.reshape(*shape, self._columns)[:, 0], costs.reshape(shape)[:, 0]

    def _checked(self, costs: Any, predicted: Any, base_costs: Array) -> Array:
        if costs is None or tuple(np.shape(costs)) != tuple(np.shape(base_costs)):
            given = "None" if costs is None else list(np.shape(costs))
            self._fail(f"The arm must return costs {list(np.shape(base_costs))}, not {given}.")
        tensor = as_tensor(costs)
        if tensor.isnan().any():
            is_sound = as_tensor(predicted).isfinite().all(-1).cpu() & as_tensor(base_costs).isfinite().cpu()
            if (tensor.isnan().cpu() & is_sound).any():
                self._fail("The arm returned NaN for a candidate whose predicted state and base cost are finite.")
        return like(tensor, base_costs)

    def _numbers(self, given: Any, what: str) -> np.ndarray:
        if isinstance(given, torch.Tensor):
            return (given.float() if given.dtype == torch.bfloat16 else given).numpy(force=True)
        try:
            array = np.asarray(given)
        except (TypeError, ValueError, RuntimeError):
            array = np.asarray(None)
        if array.dtype.kind not in "biuf":
            self._fail(f"Numbers, in a NumPy array or a tensor, are needed for {what}, not {given!r:.80}.")
        return array

    def _check_columns(self, columns: int, what: str) -> None:
        if self._columns not in (None, columns):
            self._fail(
                f"It gave {what} with {columns} columns, after states with {self._columns}. "
                "Observed and predicted states must always have the same columns."
            )
        if not columns or (self.keeps_traces and columns > MAX_COLUMNS):
            self._fail(f"It gave {what} with {columns:,} columns, and must give from 1 to {MAX_COLUMNS:,}.")
        self._columns = columns

    def _shape(self, *axes: str) -> str:
        return f"[{', '.join(map(str, (*self.batch_shape, *axes)))}]"

    def _fail(self, cause: str, row: int | None = None) -> NoReturn:
        if self.fault is None:
            self.fault, self.faulty_seed = TaskError(cause), None if row is None else self.seeds[row]
        raise self.fault


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows[:, :: max(1, rows.shape[1] // START_NUMBERS)].astype(np.float32)
