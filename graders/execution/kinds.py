"""The trainer for each kind of submission, and the evaluation for each kind of bed."""

from graders.execution.open_trainer import OpenTrainer
from graders.execution.sealed_trainer import SealedTrainer
from graders.execution.trainer import Trainer

# By the manifest's `kind`.
TRAINERS: dict[str, type[Trainer]] = {"ranker": SealedTrainer, "open": OpenTrainer}

# By the bed's `evaluation`: a subclass of `OfflineEvaluation`. It is imported on first use, as playing needs torch.
EVALUATIONS = {
    "offline": "graders.execution.evaluation:OfflineEvaluation",
    "closed-loop": "graders.closed_loop_beds.evaluation:ClosedLoopEvaluation",
}
