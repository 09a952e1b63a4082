"""Tasks on which `improve` is measured.

Each has `episode(seed, reranker, horizon=HORIZON)`. Where they apply, it also has a hand-written `term`, and
`fine_tuned(episodes)`, which returns the task with a model that has learned from so many episodes.
"""
