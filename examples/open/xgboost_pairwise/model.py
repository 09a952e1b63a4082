import numpy as np
from xgboost import XGBRanker


def with_offsets(X, sizes):
    return np.hstack([X, np.vstack([query - query.mean(0) for query in np.split(X, np.cumsum(sizes)[:-1])])])


class PairwiseTrees:
    def __init__(self, seed=0):
        self.ranker = XGBRanker(objective="rank:pairwise", n_estimators=30, max_depth=4, n_jobs=-1, random_state=seed)

    def fit(self, X, y, sizes):
        self.ranker.fit(with_offsets(X, sizes), y, qid=np.repeat(np.arange(len(sizes)), sizes))
        return self

    def predict(self, X, sizes):
        return self.ranker.predict(with_offsets(X, sizes))
