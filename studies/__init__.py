"""The published experiments, and the questions that they left open. Run one with `python -m studies NAME`."""

# A study is a module with `PARTS`: functions from a `Lab` to the tables and plots that they yield.
STUDIES = {
    "shift": "studies.shift",
    "dial": "studies.dial",
    "torus": "studies.torus",
    "cost": "studies.cost",
    "objectives": "studies.objectives",
    "chain": "studies.chain",
    "symmetry": "studies.symmetry",
    "closed-loop": "studies.closed_loop",
    "pusht": "studies.pusht",
}
