import torch
from model import train_listnet


def fit(train, spec):
    return train_listnet(*map(torch.from_numpy, (train.features, train.values, train.mask)))


def score(model, features, mask):
    return model(torch.from_numpy(features))
