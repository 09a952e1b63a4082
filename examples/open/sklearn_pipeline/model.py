import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, SplineTransformer, StandardScaler


def make_search():
    clip = FunctionTransformer(lambda X: np.clip(X, -4, 4))
    pipeline = make_pipeline(StandardScaler(), clip, SplineTransformer(), Ridge())
    return GridSearchCV(pipeline, {"ridge__alpha": [0.1, 10]}, cv=2, n_jobs=-1)
