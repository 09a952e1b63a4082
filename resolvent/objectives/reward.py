"""The objective `reward`: a candidate's value is its reward. It trains and scores as minus a cost does."""

from resolvent.objectives.cost import Cost


class Reward(Cost):
    meaning = "the reward of its pick, on average"
    sign = 1
