"""The objective `hit`: a candidate's value is its chance of turning out the best of its episode."""

from resolvent.objectives.success import Success


class Hit(Success):
    meaning = "how often its pick turns out to be the best candidate"
    depends_on_set = True
