from model import RankNet


def fit(train, spec):
    queries = [(x[real], y[real]) for x, y, real in zip(train.features, train.values, train.mask, strict=True)]
    return RankNet(spec["F"]).fit(queries)


def score(model, features, mask):
    return [model.predict(x) for x in features]
