"""The objective `relevance`: a candidate's value is its grade, as in learning to rank."""

from resolvent.objectives.reward import Reward


class Relevance(Reward):
    meaning = "the relevance of its pick, on average"
