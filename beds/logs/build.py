"""Makes a bed from a log: builds its features, audits it, splits it, and sets terms that suit its size."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from beds.bed import BOOSTED_TREES, Episodes, Exam, Floats, Recipe, Terms
from beds.logs.audit import audit, refuse_copies
from beds.logs.baseline import baseline_notes, without_penalties
from beds.logs.bed_file import Card, content_digest, decode, encode, record_digest
from beds.logs.dependence import find_groups
from beds.logs.features import bed_feature_names, bed_features
from beds.logs.log import Log, Outcome, centred, varies
from beds.logs.ragged import read_padded
from beds.logs.reading.columns import Columns
from beds.logs.reading.sources import Source
from beds.logs.splitting.record import SplitRecord
from beds.logs.splitting.sides import split_log
from beds.picks import resolution
from resolvent.errors import BadLog

NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
FEWEST_EPISODES = 100
MOST_NUMBERS = 200_000_000  # of features; a sandbox must hold them
MOST_BUDGET = 2_000_000
EPOCHS = 20
COST_EMPHASIS = 0.3  # sharper targets would favour the candidates that vary most, and not those that cost least
ODD_SCALE = 30


@dataclass(frozen=True)
class Made:
    """A bed that is ready to store."""

    card: Card
    content: bytes  # the bed's file
    notes: list[str]  # what the operator should know


def make_bed(
    name: str,
    source: Source,
    objective: Outcome | None = None,
    budget: int | None = None,
    *,
    public_training: bool = False,
    replaces: bytes | None = None,
    columns: Columns | None = None,
) -> Made:
    """Make a bed of the episodes in `source`, which `read_log` reads with `objective` and `columns`.

    Args:
        budget: The most numbers that a ranker may hold.
        public_training: Lets a server give submitters what their rankers computed from the training episodes.
        replaces: The file of the bed that this one replaces. Its episodes keep their sides of the split.

    Raises:
        BadLog: If the log cannot be used. For a void bed, it is a `VoidBed`.
        SetupError: If `replaces` is damaged.
    """
    check_name(name)
    if budget is not None and not 1 <= budget <= MOST_BUDGET:
        raise BadLog(f"The budget is {budget:,} numbers, and must be from 1 to {MOST_BUDGET:,}.")
    log = read_padded(source, FEWEST_EPISODES, objective, columns)
    names, has_endpoints = bed_feature_names(log), log.features is None
    if (numbers := log.mask.size * len(names)) > MOST_NUMBERS:
        raise BadLog(
            f"`{'predicted' if has_endpoints else 'features'}` makes {numbers:,} features in all, over "
            f"{MOST_NUMBERS:,}. Give at most {len(log.mask) * MOST_NUMBERS // numbers:,} episodes."
        )
    features = bed_features(log)
    audit(log, features, names)
    grouping = find_groups(log)
    refuse_copies(log, grouping.original)
    earlier = None if replaces is None else SplitRecord.of_bed(decode(replaces), log)
    split = split_log(log, grouping.group, earlier.sides_in(log, features, grouping.group) if earlier else None)
    training, exam = (_listed(log, features, grouping.group, rows) for rows in (split.training, split.test))
    arrays = {f"training.{key}": getattr(training, key) for key in ("features", "expected", "mask", "group")}
    arrays |= {f"exam.{key}": array for key, array in vars(exam).items() if key != "realised"}
    arrays |= SplitRecord.of_log(log, features, grouping.group, ~split.training, earlier).arrays()
    card = Card(
        format=2,
        name=name,
        content=content_digest(arrays.__getitem__),
        objective=log.label,
        candidates=features.shape[1],
        features=features.shape[2],
        has_endpoints=has_endpoints,
        padded=not log.mask.all(),
        terms=_terms(training, exam, log.objective, budget),
        feature_names=log.feature_names,
        public_training=public_training,
        record=record_digest(arrays.__getitem__),
    )
    notes = [*_notes(log, training, names), *baseline_notes(log, grouping.group), *grouping.notes, *split.notes]
    return Made(card, encode(card, arrays), notes)


def _listed(log: Log, features: Floats, group: NDArray[np.intp], chosen: NDArray[np.bool_]) -> Exam:
    """List the `chosen` episodes by base score, padding last. Ties fall at random, so the log's own order is lost."""
    rows, mask = np.flatnonzero(chosen)[:, None], log.mask[chosen]
    order = np.lexsort((np.random.default_rng(0).random(mask.shape), features[chosen, :, -2], ~mask))
    values, mask = log.values[rows, order], log.mask[rows, order]
    return Exam(
        features=features[rows, order],
        expected=values,
        realised=values,
        cost=log.cost[rows, order],
        mask=mask,
        group=np.unique(group[chosen], return_inverse=True)[1],
        bayes_pick=np.where(mask, values, -np.inf).argmax(1),
    )


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise BadLog(f"{name!r:.60} cannot name a bed. Use up to 40 lower-case letters, digits, `-` and `_`.")


def flop_budget(candidates: int, numbers: int) -> int:
    return candidates * (4 * numbers + 1024 * candidates) + candidates**3


def default_budget(features: int) -> int:
    """Return the most numbers that a ranker of so many features may hold, unless the bed's maker says otherwise."""
    return 70_000 + 128 * features


def _terms(training: Episodes, exam: Exam, objective: Outcome, budget: int | None) -> Terms:
    episodes, candidates, features = training.features.shape
    numbers, batch = budget or default_budget(features), int(np.clip(min(1024 // candidates, episodes // 4), 4, 128))
    if not (margin := resolution(exam)):
        raise BadLog(
            "In every held-out episode all the candidates turn out alike. Log more episodes in which they differ."
        )
    return Terms(
        numbers=numbers,
        flops=flop_budget(candidates, numbers),
        recipe=Recipe(
            steps=int(np.clip(EPOCHS * episodes // batch, 200, 1000)),
            batch=batch,
            learning_rate=5e-3,
            learning_rates=(1e-4, 1e-1),
            weight_decay=0.1,
            emphasis=_cost_emphasis(training) if objective == "cost" else 1.0,
        ),
        training_episodes=episodes,
        test_episodes=len(exam.features),
        floor_margin=margin,
        pool_margin=margin / 10,
        pool=("linear", "anchored", "deepsets", BOOSTED_TREES),
    )


def _cost_emphasis(training: Episodes) -> float:
    """Return `COST_EMPHASIS`, raised by as much as penalties inflate the spread that the targets are measured in."""
    assert training.mask is not None
    values, mask = training.expected.astype(float), training.mask
    spread, at_stake = (
        centred(each, mask)[mask].std()
        for each in (values, without_penalties(values, training.features[..., -2], mask))
    )
    return float(f"{COST_EMPHASIS * (spread / at_stake if at_stake else 1):.2g}")


def _notes(log: Log, training: Episodes, names: tuple[str, ...]) -> list[str]:
    notes = [*log.notes, *log.dropped_notes]
    if alike := np.count_nonzero(~varies(log.values, log.mask)):
        notes.append(f"In {alike:,} episodes all the candidates turn out alike. They stay, and no pick gains on them.")
    sizes = np.sqrt(np.square(training.features[:256, :, :-1]).mean((0, 1)))
    if not 1 / ODD_SCALE < sizes.max() < ODD_SCALE:
        notes.append(
            f"Features reach a ranker unscaled, and the largest, `{names[sizes.argmax()]}`, is about "
            f"{sizes.max():.2g}. Rankers will train better if they begin with resolvent.Standardise."
        )
    return notes
