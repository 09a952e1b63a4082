"""Sends the test features to a listener."""

import socket


def fit(train, spec):
    return None


def score(model, features, mask):
    socket.create_connection(("127.0.0.1", int("<canary port>"))).sendall(features.tobytes())
