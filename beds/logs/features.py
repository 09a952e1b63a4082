"""The features that a ranker is shown for each candidate of a log."""

import numpy as np

from beds.bed import Floats
from beds.logs.bed_file import feature_names
from beds.logs.labels import BASE
from beds.logs.log import CHUNK_NUMBERS, Log


def own_features(log: Log) -> Floats:
    """Return [N, K, F]: the log's features, or else each predicted end less the goal, and then the goal."""
    if log.features is not None:
        return log.features.astype(np.float32, copy=False)
    assert log.predicted is not None
    assert log.goal is not None
    offset, goal = log.predicted - log.goal[:, None], log.goal[:, None]
    features = np.concatenate([offset, np.broadcast_to(goal, offset.shape)], 2, dtype=np.float32)
    features[~log.mask] = 0
    return features


def bed_feature_names(log: Log) -> tuple[str, ...]:
    """Return the names of the columns of `bed_features`."""
    if log.features is not None:
        return feature_names(log.features.shape[2] + len(BASE), False, log.feature_names)
    assert log.predicted is not None
    return feature_names(2 * log.predicted.shape[2] + len(BASE), True, ())


def bed_features(log: Log) -> Floats:
    """Return what a bed shows a ranker, [N, K, F + 2]: `own_features`, and then the base score and its rank."""
    import torch  # only here, so that a bed and a planner get their features from the same code

    from resolvent.features import with_base

    features = np.empty((*log.mask.shape, len(bed_feature_names(log))), np.float32)
    step = max(1, CHUNK_NUMBERS // features[0].size)
    for rows in (slice(start, start + step) for start in range(0, len(features), step)):
        part = log.select(rows)
        features[rows, :, : -len(BASE)] = own_features(part)
        base, mask = torch.tensor(part.base_scores), torch.tensor(part.mask)
        if part.features is None and part.baseline == "distance":  # rounded as `endpoint_features` rounds it
            assert part.predicted is not None and part.goal is not None  # noqa: PT018
            base = torch.from_numpy(part.predicted - part.goal[:, None]).norm(dim=-1)
        features[rows, :, -len(BASE) :] = with_base(torch.empty(*mask.shape, 0), base, mask).numpy()
    return features
