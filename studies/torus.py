"""Bed `torus`: rules, ensembles, the bounded operator and the races, at five leads."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.stats import gmean

from beds.intervals import Estimate
from beds.torus import Torus
from beds.torus import world as torus_world
from benchmarks import race
from benchmarks.race import LEADS
from resolvent import BoundedOperator
from studies.episodes import EXAM_SEED, Source
from studies.lab import Cell, Lab
from studies.plots import Curve, Panel, Plot
from studies.tables import COMPARED, Published, Table, compared
from studies.trials import BOUNDED_RATE, Picks, Recipe, Trial, by_distance, by_rank, judged, ratio, run_trials

MEMBERS = 3
ENDPOINT_FEATURES = 4  # offset, distance and its rank: nothing of the spread
BOUNDED = {  # ε, and the features that it sees
    "bounded, ε = 0.2, endpoints only": (0.2, ENDPOINT_FEATURES),
    "bounded, ε = 4, endpoints only": (4, ENDPOINT_FEATURES),
    "bounded, ε = 0.2, all features": (0.2, len(Torus().features)),
    "bounded, ε = 4, all features": (4, len(Torus().features)),
}
ENSEMBLES = {"three members": False, "three members and the prediction": True}  # two readings of the published one
PUBLISHED_NS = dict.fromkeys(("LIN1", *ENSEMBLES), 0.88) | dict.fromkeys(BOUNDED, 0.73)
RACE_SEED = 1  # `race` was tuned on seeds 100 and 200


def by_ensemble(setting: tuple[Source, bool], lab: Lab) -> Cell:
    """Picks the most successes, and of equals the least mean distance."""
    source, with_prediction = setting
    bed, exam, rng = source.bed, source.exam(lab.cache), np.random.default_rng(EXAM_SEED)
    assert isinstance(bed, Torus)
    starts, features = bed.propose(source.test_episodes, rng)
    np.testing.assert_allclose(bed.distance(features), bed.distance(exam.features), atol=1e-3)
    errors = bed.noise * rng.spawn(1)[0].standard_normal((MEMBERS, *starts.shape))
    members = [*(starts + errors), *([starts] if with_prediction else [])]
    distances = np.linalg.norm(torus_world.roll(np.stack(members), bed.lead), axis=-1)
    return judged(bed, exam, (distances < torus_world.RADIUS).sum(0) - distances.mean(0) / torus_world.TURN)


def _mean(figures: list[Estimate]) -> Estimate:
    """The leads share their starts and seeds, so errors are added as if they moved together."""
    means, errors, freedoms = np.transpose([(each.mean, each.error, each.freedom) for each in figures])
    return Estimate(means.mean(), errors.mean(), freedoms.mean())


def rankers(lab: Lab) -> Iterator[Table | Plot]:
    recipe, seeds = replace(Recipe.of(Torus()), learning_rate=BOUNDED_RATE), 2
    if lab.quick:
        recipe, seeds = replace(recipe, episodes=256, steps=8), 1
    sources = [Source(Torus(lead=lead), 1000 if lab.quick else 20_000) for lead in LEADS]
    rules = {
        "distance": lab.cells(by_distance, sources),
        "LIN1": lab.cells(by_rank, [(source, "lin1_rank") for source in sources]),
        **{name: lab.cells(by_ensemble, [(source, form) for source in sources]) for name, form in ENSEMBLES.items()},
    }
    operator = partial(BoundedOperator, base_column=Torus().features.index("distance"))
    trials = {
        (name, lead): Trial(replace(source, columns=columns), partial(operator, columns, epsilon=epsilon), recipe)
        for name, (epsilon, columns) in BOUNDED.items()
        for lead, source in zip(LEADS, sources, strict=True)
    }
    found = run_trials(lab, trials, seeds)
    scores = {name: [Picks.of(cell).ns for cell in cells] for name, cells in rules.items()}
    scores |= {name: [found[name, lead].ns for lead in LEADS] for name in BOUNDED}
    published = {name: Published.about(value) for name, value in PUBLISHED_NS.items()}
    rows = [(name, *each, *compared(_mean(each), published.get(name))) for name, each in scores.items()]
    method = (
        f"Ours is the mean over the leads. {sources[0].test_episodes:,} test episodes a lead. The bounded operator has "
        f"width 32 and the distance rank as its base: {recipe}; {seeds} seeds."
    )
    yield Table("NS by lead", method, ("Ranker", *(f"T = {lead}" for lead in LEADS), *COMPARED), rows)
    curves = [Curve(name, LEADS, each) for name, each in scores.items() if "ε = 0.2" not in name]
    yield Plot("torus", [Panel("Torus", "lead", "NS", curves)])


def raced(setting: tuple[int, int], lab: Lab) -> Cell:
    rng = np.random.default_rng(RACE_SEED)
    course = race.torus(*setting, rng)
    cell = {f"full {members}": race.full_rollout(course, members, rng) for members in (128, race.MEMBERS)}
    for name, runner in race.runners(RACE_SEED).items():
        chance, saving = race.run(runner, course)
        cell |= {name: chance, f"{name} saving": np.array(saving)}
    return cell | {"blind": course.chances.mean(1)}


def races(lab: Lab) -> Iterator[Table]:
    episodes, forms = 200 if lab.quick else 8000, list(race.runners(RACE_SEED))
    cells, full = lab.cells(raced, [(lead, episodes) for lead in LEADS]), f"full {race.MEMBERS}"
    lost = {form: [ratio(cell[full] - cell[form], cell[full] - cell["blind"]) for cell in cells] for form in forms}
    saved = {form: [float(cell[f"{form} saving"]) for cell in cells] for form in forms}
    rows: list[tuple[object, ...]] = [
        (lead, *(entry for form in forms for entry in (lost[form][place], saved[form][place])))
        for place, lead in enumerate(LEADS)
    ]
    rows.append(("geometric mean", *(entry for form in forms for entry in (None, gmean(saved[form])))))
    columns = [f"{form}: {figure}" for form in forms for figure in ("NS lost", "saving")]
    method = f"{episodes:,} episodes a lead, against {race.MEMBERS} members. Picks are scored on 2,048 fresh draws."
    yield Table("The races", method, ("Lead", *columns), rows)
    worst, budgeted = max(lost["bernstein_race"], key=lambda each: each.mean), cells[-1]["budget_race"]
    rows = [
        ("Bernstein race: most NS lost", *compared(worst, Published.between(0, 0.01))),
        ("Bernstein race: least saving", *compared(min(saved["bernstein_race"]), Published.about(4.52))),
        ("Bernstein race: most saving", *compared(max(saved["bernstein_race"]), Published.about(7.89))),
        (
            "Budget race over 128 members, at T = 32",
            *compared(ratio(budgeted, cells[-1]["full 128"]), Published.between(0.990, 0.992)),
        ),
    ]
    yield Table("The published races", method, ("Figure", *COMPARED), rows)


PARTS = (rankers, races)
