"""From a log to a bed: its features, its audit, its split, and the terms that suit its size."""

import hashlib
import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save

from beds.bed import Episodes, Exam, Floats, Recipe, Terms
from beds.logs.audit import audit, join_repeats
from beds.logs.bed import Card, feature_names
from beds.logs.log import Log, Outcome, Source, chunks, read_log
from beds.picks import resolution
from resolvent.errors import BadLog

NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
FEWEST_EPISODES = 100
MOST_NUMBERS = 200_000_000  # of features; a sandbox must hold them
MOST_BUDGET = 2_000_000
TEST_SHARE = 0.4
MOST_TEST_EPISODES, MOST_TEST_CANDIDATES = 8192, 1_000_000
FEWEST_ON_A_SIDE = 20  # episodes
FEWEST_TEST_GROUPS = 3
EPOCHS = 20
ODD_SCALE = 30


@dataclass(frozen=True)
class Made:
    card: Card
    content: bytes  # safetensors, with the card in its metadata
    notes: list[str]  # what the operator should know


def make_bed(name: str, source: Source, objective: Outcome | None = None, budget: int | None = None) -> Made:
    """`budget` is the most numbers that a ranker may hold. Raises `BadLog`, which for a void bed is a `VoidBed`."""
    if not NAME.fullmatch(name):
        raise BadLog(f"{name!r:.60} cannot name a bed. Use up to 40 lower-case letters, digits, `-` and `_`.")
    if budget is not None and not 1 <= budget <= MOST_BUDGET:
        raise BadLog(f"The budget is {budget:,} numbers, and must be from 1 to {MOST_BUDGET:,}.")
    log = read_log(source, FEWEST_EPISODES, objective)
    features, has_endpoints = _features(log), log.features is None
    names, base = feature_names(features.shape[2], has_endpoints), features[..., -2]
    whole = _exam(features, log.values, log.cost, log.mask, log.group)
    audit(whole, names, base)
    whole = replace(whole, group=join_repeats(whole))
    held = _held_out(whole)
    training, exam = _as_planner_lists(whole, ~held), _as_planner_lists(whole, held)
    arrays = {f"training.{key}": getattr(training, key) for key in ("features", "expected", "mask")}
    arrays |= {f"exam.{key}": array for key, array in vars(exam).items() if key != "realised"}
    digest = hashlib.sha256()
    for array in arrays.values():
        digest.update(array.data)
    card = Card(
        name=name,
        content=digest.hexdigest(),
        objective=log.objective,
        candidates=features.shape[1],
        features=features.shape[2],
        has_endpoints=has_endpoints,
        padded=not log.mask.all(),
        terms=_terms(training, exam, log.objective, budget),
    )
    return Made(card, save(arrays, {"card": card.model_dump_json()}), _notes(log, training, names))


def _features(log: Log) -> Floats:
    import torch  # only here, so that a bed and a planner get their features from the same code

    from resolvent.features import endpoint_features, with_base

    name, given = ("predicted", log.predicted) if log.features is None else ("features", log.features)
    assert given is not None
    shape = (*log.mask.shape, given.shape[2] * (2 if log.features is None else 1) + 2)
    if (numbers := np.prod(shape)) > MOST_NUMBERS:
        most = int(shape[0] * MOST_NUMBERS / numbers)
        raise BadLog(
            f"`{name}` makes {numbers:,} features in all, over {MOST_NUMBERS:,}. Give at most {most:,} episodes."
        )
    features = np.empty(shape, np.float32)
    for rows in chunks(np.arange(len(given)), given):
        part, mask = torch.from_numpy(given[rows]), torch.from_numpy(log.mask[rows])
        if log.features is None and log.goal is not None:
            part = endpoint_features(part, torch.from_numpy(log.goal[rows]), mask)
            part, base = part[..., :-2], part[..., -2]
        else:
            base = torch.zeros(mask.shape)
        base = base if log.base_scores is None else torch.from_numpy(log.base_scores[rows])
        features[rows] = with_base(part, base, mask).numpy()
    return features


def _exam(features: Floats, values: Floats, cost: Floats, mask: NDArray[np.bool_], group: NDArray[np.intp]) -> Exam:
    best = np.where(mask, values, -np.inf).argmax(1)
    return Exam(features=features, expected=values, realised=values, cost=cost, mask=mask, group=group, bayes_pick=best)


def _held_out(whole: Exam) -> NDArray[np.bool_]:
    """Whole groups, at random, until the test set is full."""
    assert whole.group is not None
    episodes, candidates = whole.expected.shape
    sizes = np.bincount(whole.group)
    room, held = min(round(TEST_SHARE * episodes), MOST_TEST_EPISODES, MOST_TEST_CANDIDATES // candidates), []
    for group in np.random.default_rng(0).permutation(len(sizes)):
        if sizes[group] <= room:
            room -= sizes[group]
            held.append(group)
    if len(held) < FEWEST_TEST_GROUPS or sizes[held].sum() < FEWEST_ON_A_SIDE:
        raise BadLog(
            f"`group` leaves only {sizes[held].sum()} episodes in {len(held)} groups to test on, as its largest "
            f"holds {sizes.max():,} of {episodes:,}. Log more groups, or smaller ones."
        )
    return np.isin(whole.group, held)


def _as_planner_lists(whole: Exam, chosen: NDArray[np.bool_]) -> Exam:
    """By base score, and padding last. Ties fall at random, so that nothing is left of the log's own order."""
    assert whole.mask is not None and whole.group is not None  # noqa: PT018
    rows, mask = np.flatnonzero(chosen)[:, None], whole.mask[chosen]
    order = np.lexsort((np.random.default_rng(0).random(mask.shape), whole.features[chosen, :, -2], ~mask))
    features, values, cost = (array[rows, order] for array in (whole.features, whole.expected, whole.cost))
    return _exam(
        features, values, cost, whole.mask[rows, order], np.unique(whole.group[chosen], return_inverse=True)[1]
    )


def _terms(training: Episodes, exam: Exam, objective: Outcome, budget: int | None) -> Terms:
    episodes, candidates, features = training.features.shape
    numbers, batch = budget or 70_000 + 128 * features, int(np.clip(min(1024 // candidates, episodes // 4), 4, 128))
    if not (margin := resolution(exam)):
        raise BadLog(
            "In every held-out episode all the candidates turn out alike. Log more episodes in which they differ."
        )
    return Terms(
        numbers=numbers,
        flops=candidates * (4 * numbers + 1024 * candidates) + candidates**3,
        recipe=Recipe(
            steps=int(np.clip(EPOCHS * episodes // batch, 200, 1000)),
            batch=batch,
            learning_rate=5e-3,
            learning_rates=(1e-4, 1e-1),
            weight_decay=0.1,
            # Sharp targets from realised costs would favour the candidates that vary most, not those that cost least.
            emphasis=0.3 if objective == "cost" else 1.0,
        ),
        training_episodes=episodes,
        test_episodes=len(exam.features),
        floor_margin=margin,
        pool_margin=margin / 10,
        pool=("linear", "anchored", "deepsets"),
    )


def _notes(log: Log, training: Episodes, names: tuple[str, ...]) -> list[str]:
    notes = []
    if log.dropped:
        notes.append(f"{log.dropped:,} episodes have fewer than two real candidates, and are left out.")
    if log.features is not None and log.base_scores is None:
        notes.append("There are no `base_scores`, so the floor is a random pick.")
    sizes = np.sqrt(np.square(training.features[:256, :, :-1]).mean((0, 1)))
    if not 1 / ODD_SCALE < sizes.max() < ODD_SCALE:
        notes.append(
            f"Features reach a ranker unscaled, and the largest, `{names[sizes.argmax()]}`, is about "
            f"{sizes.max():.2g}. Rankers will train better if they begin with resolvent.Standardise."
        )
    return notes
