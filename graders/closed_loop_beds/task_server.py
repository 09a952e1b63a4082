"""The program of a process that plays one bed's task. It is trusted, and asks its parent for a ranker's scores."""

import gc
import os
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection

import cloudpickle
import numpy as np
import torch
from torch import Tensor, nn

from graders.closed_loop.playing.calls import Call, one_thread, play_call, start_worker
from graders.closed_loop.playing.episode import Episode
from graders.closed_loop.record import TIME_LIMIT
from graders.closed_loop.task import Task, load_task
from graders.closed_loop_beds.interleaving import ScoreFeatures, interleave
from resolvent.errors import TaskError
from resolvent.planners import ModuleReranker
from resolvent.reranker import Reranker

IDLE_SECONDS = 600  # after which the process ends, and frees its memory


@dataclass(frozen=True)
class Request:
    """Play `seeds` under `arm`. If that is None, send the parent each set of features, and rank by its scores."""

    arm: Reranker | None
    arm_name: str
    seeds: tuple[int, ...]
    keeps_traces: bool
    candidates: int
    interleaves: bool


def serve(descriptor: int) -> None:
    """Receive the task, and then answer each `Request` with its episodes, or with a `TaskError` and an end."""
    start_worker(os.getppid(), "")
    parent = Connection(descriptor)

    def score(features: np.ndarray) -> np.ndarray:
        parent.send(features)
        return parent.recv()

    try:
        task = load_task(cloudpickle.loads(parent.recv()))
        gc.freeze()  # or each full collection would visit all that torch has made
        with one_thread():
            while parent.poll(IDLE_SECONDS):
                parent.send(_play(task, parent.recv(), score))
    except TaskError as error:
        parent.send(TaskError(str(error)))
    except (EOFError, ConnectionError):  # the parent has ended
        pass


def _play(task: Task, request: Request, score: ScoreFeatures) -> list[Episode]:
    def play(seeds: tuple[int, ...], score: ScoreFeatures) -> list[Episode]:
        # A ranker is shown what a trial shows a graded module, so that its weights do in a planner what they did here.
        arm = request.arm or ModuleReranker(_RemoteRanker(score, request.candidates))
        return play_call(task, arm, Call(0, request.arm_name, seeds, request.keeps_traces, TIME_LIMIT)).episodes

    if task.is_batched:
        return play(request.seeds, score)
    plays = [partial(play, (seed,)) for seed in request.seeds]
    played = interleave(plays, score) if request.interleaves else [each(score) for each in plays]
    return [episode for (episode,) in played]


class _RemoteRanker(nn.Module):
    def __init__(self, score: ScoreFeatures, candidates: int) -> None:
        super().__init__()
        self._score, self._candidates = score, candidates

    def forward(self, features: Tensor) -> Tensor:
        # Candidates that are not finite have been left out, and a sealed graph takes only the bed's K.
        count = features.shape[1]
        if count < self._candidates:
            features = features[:, torch.arange(self._candidates) % count]
        return torch.from_numpy(self._score(features.numpy(force=True))[:, :count])
