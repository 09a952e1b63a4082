"""Writes model.safetensors. Grading does not run this."""

import numpy as np
import torch
from model import CHECKPOINT, Scorer
from safetensors.torch import save_file

from beds.shift import Shift
from resolvent.training import train

if __name__ == "__main__":
    torch.manual_seed(0)
    bed, rng, model = Shift(), np.random.default_rng(0), Scorer()
    features = bed.predictions(8192, rng)
    train(model, list(model.parameters()), torch.from_numpy(features), torch.from_numpy(bed.posterior(features, rng)))
    save_file(model.state_dict(), CHECKPOINT)
