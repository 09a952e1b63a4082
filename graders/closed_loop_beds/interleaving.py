"""Plays single episodes in step with one another, so that one request to a ranker serves them all.

Each episode has a thread, but only one thread runs at a time, in a fixed order, and with its own state of the global
random generators. So an episode goes as it would alone, unless the task keeps its state in other global variables.
"""

import random
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Generic, TypeVar

import numpy as np
import torch

ScoreFeatures = Callable[[np.ndarray], np.ndarray]  # from features [B, K, F] to scores [B, K]
Result = TypeVar("Result")


def interleave(plays: Sequence[Callable[[ScoreFeatures], Result]], score: ScoreFeatures) -> list[Result]:
    """Return `[play(score) for play in plays]`, but call `score` once for all the plays that wait for it.

    If a play raises an error, the others are left waiting, so the process should end.
    """
    waiting = turns = [_Turns(play) for play in plays]
    while waiting := [each for each in waiting if each.asked is not None]:
        asked = [each.asked for each in waiting if each.asked is not None]
        scores = np.split(score(np.concatenate(asked)), np.cumsum([len(each) for each in asked[:-1]]))
        for each, its_scores in zip(waiting, scores, strict=True):
            each.resume(its_scores)
    return [each.result.result() for each in turns]


class _Turns(Generic[Result]):
    """One play. Making it, or resuming it, runs it until it has `asked` for scores or has ended."""

    def __init__(self, play: Callable[[ScoreFeatures], Result]) -> None:
        self.result: Future[Result] = Future()
        self._questions: SimpleQueue[np.ndarray | None] = SimpleQueue()
        self._answers: SimpleQueue[np.ndarray] = SimpleQueue()
        threading.Thread(target=self._run, args=(play, torch.is_grad_enabled()), daemon=True).start()
        self._wait()

    def resume(self, scores: np.ndarray) -> None:
        self._answers.put(scores)
        self._wait()

    def _wait(self) -> None:
        self.asked = self._questions.get()
        if self.asked is None:
            self.result.result()  # to raise its error at once

    def _run(self, play: Callable[[ScoreFeatures], Result], has_gradients: bool) -> None:
        torch.set_grad_enabled(has_gradients)  # a task may have set this as it loaded, and each thread has its own
        try:
            self.result.set_result(play(self._ask))
        except BaseException as error:
            self.result.set_exception(error)
        self._questions.put(None)

    def _ask(self, features: np.ndarray) -> np.ndarray:
        of_python, of_numpy, of_torch = random.getstate(), np.random.get_state(), torch.get_rng_state()
        self._questions.put(features)
        scores = self._answers.get()
        random.setstate(of_python)
        np.random.set_state(of_numpy)
        torch.set_rng_state(of_torch)
        return scores
