import logging
import tomllib
from dataclasses import dataclass
from importlib.resources import files

import numpy as np
from scipy.spatial import KDTree

logger = logging.getLogger(__name__)


@dataclass
class NeighbourRanker:
    k: int

    @classmethod
    def from_config(cls):
        return cls(**tomllib.loads((files(__package__) / "config.toml").read_text())["ranker"])

    def fit(self, X, y, mask):
        self.tree, self.labels = KDTree(self._embed(X)[mask]), y[mask]
        logger.info("Indexed %d items", len(self.labels))
        return self

    def rank(self, X):
        return self.labels[self.tree.query(self._embed(X), self.k)[1]].mean(-1)

    def _embed(self, X):
        return np.concatenate([X / 2, X - X.mean(1, keepdims=True)], -1)
