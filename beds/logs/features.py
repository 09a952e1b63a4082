"""The features that a ranker is shown for each candidate of a log."""

import numpy as np

from beds.bed import Floats
from beds.logs.bed_file import feature_names
from beds.logs.labels import BASE
from beds.logs.log import Log, chunks


def own_features(log: Log) -> Floats:
    """Return [N, K, F]: the log's features, or else each predicted end less the goal, and then the goal."""
    if log.features is not None:
        return log.features.astype(np.float32, copy=False)
    assert log.predicted is not None
    assert log.goal is not None
    offset, goal = log.predicted - log.goal[:, None], log.goal[:, None]
    return np.concatenate([offset, np.broadcast_to(goal, offset.shape)], 2, dtype=np.float32) * log.mask[..., None]


def bed_feature_names(log: Log) -> tuple[str, ...]:
    """Return the names of the columns of `bed_features`."""
    if log.features is not None:
        return feature_names(log.features.shape[2] + len(BASE), False, log.feature_names)
    assert log.predicted is not None
    return feature_names(2 * log.predicted.shape[2] + len(BASE), True, ())


def bed_features(log: Log) -> Floats:
    """Return what a bed shows a ranker, [N, K, F + 2]: `own_features`, and then the base score and its rank."""
    import torch  # only here, so that a bed and a planner get their features from the same code

    from resolvent.features import endpoint_features, with_base

    given = log.predicted if log.features is None else log.features
    assert given is not None
    features = np.empty((*log.mask.shape, len(bed_feature_names(log))), np.float32)
    for rows in chunks(np.arange(len(given)), given):
        part, mask = torch.from_numpy(given[rows]), torch.from_numpy(log.mask[rows])
        base = torch.from_numpy(log.base_scores[rows])
        if log.features is None and log.goal is not None:
            part = endpoint_features(part, torch.from_numpy(log.goal[rows]), mask)
            part, base = part[..., :-2], base if log.baseline == "base_scores" else part[..., -2]
        features[rows] = with_base(part, base, mask).numpy()
    return features
