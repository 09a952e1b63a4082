import lightgbm as lgb
import numpy as np


def with_query_means(X, sizes):
    context = np.repeat(np.add.reduceat(X, np.cumsum(sizes) - sizes) / sizes[:, None], sizes, axis=0)
    return np.hstack([X, X - context])


class LambdaMART:
    def __init__(self, seed=0, rounds=200):
        self.rounds = rounds
        self.params = {"objective": "lambdarank", "num_leaves": 15, "num_threads": 8, "seed": seed, "verbose": -1}

    def fit(self, X, y, sizes):
        X, grades = with_query_means(X, sizes), np.digitize(y, np.quantile(y, [0.4, 0.7, 0.9]))
        queries = len(sizes) * 9 // 10
        rows = sizes[:queries].sum()
        train = lgb.Dataset(X[:rows], grades[:rows], group=sizes[:queries])
        valid = train.create_valid(X[rows:], grades[rows:], group=sizes[queries:])
        self.booster = lgb.train(self.params, train, self.rounds, [valid], callbacks=[lgb.early_stopping(20)])
        return self

    def predict(self, X, sizes):
        return self.booster.predict(with_query_means(X, sizes))
