"""The trainer of open submissions, which bring their own `fit` and `score`.

Their Python sees episodes and owns its process. So each call gets a fresh sandbox, and only the host carries anything
from one to the next: the fitted model, as bytes that it never unpickles.
"""

from collections.abc import Callable, Collection
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from graders.execution.executor import SandboxExecutor
from graders.execution.open_rankers import OpenRankers
from graders.execution.open_sandboxes import Usage, rejection
from graders.execution.trainer import Build, Fitted, Trainer, spec_for
from graders.intake.source import RankerSource
from resolvent.errors import Rejection
from sandbox.messages import Array
from sandbox.open_messages import MAX_MODEL_BYTES, Fit, Import, Imported, Pickled

if TYPE_CHECKING:
    from graders.execution.context import Draw


class OpenTrainer(Trainer):
    """Only the executor's threads are used, since its own sandboxes are for graphs."""

    def __init__(self, submission: RankerSource, draw: "Draw", executor: SandboxExecutor) -> None:
        super().__init__(submission, draw, executor)
        self._draw, self._sandboxes = draw, self.context.open_sandboxes(submission.sources)

    def build(self, stages: Collection[str]) -> Build:
        usage, refusal = Usage(), None
        try:
            request = Import(self.submission.entry, self.seeds[0])
            self._sandboxes.ask(request, Imported, self.context.limits.seal_seconds, usage)
        except Rejection as error:
            refusal = Rejection(error.stage, error.code, error.reason, data_free=True)
        return Build(self._spec(self.seeds[0]), self.seeds, None, usage.log, refusal=refusal)

    def start_fit(self) -> Callable[[], Fitted]:
        usages = [Usage() for _ in self.seeds]
        runs = [self.executor.submit(partial(self._fit, *each)) for each in zip(self.seeds, usages, strict=True)]

        def wait() -> Fitted:
            models = [run.result() for run in runs]
            rankers = OpenRankers(self.submission.entry, models, self._sandboxes, self.executor, self._draw)
            return Fitted(rankers, models[0], losses=np.zeros(0), changed_numbers=0, log=usages[0].log)

        return wait

    def refit(self, draw: "Draw", stages: Collection[str]) -> Fitted:
        self._sandboxes.close()
        return OpenTrainer(self.submission, draw, self.executor).start_fit()()

    def _fit(self, seed: int, usage: Usage) -> bytes:
        training = self.context.training
        values, group = Array.of(training.episodes.expected), training.episodes.group
        groups = None if group is None else group.tolist()
        request = Fit(self.submission.entry, seed, self._spec(seed), training.features.inputs, values, groups)
        model = self._sandboxes.ask(request, Pickled, self.context.limits.run_seconds, usage).model
        if len(model) > MAX_MODEL_BYTES:
            raise rejection("model_too_large", f"The model is over the limit of {MAX_MODEL_BYTES >> 20} MiB.")
        return model

    def _spec(self, seed: int) -> dict[str, Any]:
        bed = self.context.bed
        recipe = asdict(bed.terms.recipe)
        recipe["learning_rate"] = self.submission.manifest.learning_rate or recipe["learning_rate"]
        return spec_for(self.submission, bed) | {"seed": seed, "objective": bed.objective, "recipe": recipe}
