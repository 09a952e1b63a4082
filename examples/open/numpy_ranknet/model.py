import numpy as np


class RankNet:
    def __init__(self, n_features, hidden=32, rate=0.02):
        self.W, self.v, self.rate = np.random.randn(2 * n_features, hidden) / 2, np.zeros(hidden), rate

    def _forward(self, x):
        inputs = np.hstack([x, x - x.mean(0)])
        return inputs, np.maximum(inputs @ self.W, 0)

    def predict(self, x):
        return self._forward(x)[1] @ self.v

    def fit(self, queries):
        for x, y in queries:
            inputs, hidden = self._forward(x)
            scores = hidden @ self.v
            lambdas = (y[:, None] > y) * (1 - np.tanh((scores[:, None] - scores) / 2)) / len(y)
            pull = lambdas.sum(1) - lambdas.sum(0)
            self.W += self.rate * inputs.T @ (np.outer(pull, self.v) * (hidden > 0))
            self.v += self.rate * hidden.T @ pull
        return self
