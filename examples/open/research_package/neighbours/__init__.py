from .ranker import NeighbourRanker

__all__ = ["NeighbourRanker"]
