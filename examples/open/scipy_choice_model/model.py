import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax


def design(X):
    return np.concatenate([X, X**2, np.abs(X - X.mean(1, keepdims=True))], -1).astype(float)


def utilities(beta, X):
    return design(X) @ beta


def estimate(X, y, available):
    Z, shares = design(X), softmax(np.where(available, y / y.std(), -np.inf), 1)

    def loss_and_gradient(beta):
        log_p = log_softmax(np.where(available, Z @ beta, -1e9), 1)
        return -(shares * log_p).sum(), np.tensordot(np.exp(log_p) - shares, Z, 2)

    return minimize(loss_and_gradient, np.zeros(Z.shape[-1]), jac=True, method="L-BFGS-B").x
