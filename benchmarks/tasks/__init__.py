"""Tasks on which `improve` is measured. Each has `episode(seed, reranker, horizon=...)` and a hand-written `term`."""
