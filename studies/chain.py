"""Bed `chain`: does a resolvent beat one hop, DeepSets and the set transformer, at the same size?"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import torch
from torch import nn

from beds.chain import Chain
from beds.references.relay.candidate import Relay
from resolvent import DeepSets, OneHop, Resolvent, SetTransformer
from studies.episodes import Source
from studies.lab import Lab
from studies.sizes import flops, parameters, widest
from studies.tables import Table
from studies.trials import Recipe, Trial, run_trials

BED = Chain()
FEATURES = len(BED.features)
HEADS: dict[str, partial] = {
    "DeepSets": partial(DeepSets, FEATURES),
    "one hop": partial(OneHop, FEATURES),
    "resolvent": partial(Resolvent, FEATURES),
    "set transformer": partial(SetTransformer, FEATURES, layers=2),
    "relay, one hop": partial(Relay, list(BED.features), 1),
    "relay, resolvent": partial(Relay, list(BED.features), None),
}
PARAMETERS, FLOPS = 8000, 400_000


def episode_flops(ranker: nn.Module) -> int:
    return flops(lambda: ranker(torch.ones(1, BED.candidates, FEATURES)))


def _recipe(lab: Lab) -> Recipe:
    return replace(Recipe.of(BED), episodes=1000, steps=100, batch=16) if lab.quick else Recipe.of(BED)


def _table(lab: Lab, title: str, heads: Mapping[str, partial], recipe: Recipe, against: str) -> Table:
    source, seeds = (Source(BED, 1000), 1) if lab.quick else (Source(BED, 16_384), 3)
    found = run_trials(lab, {name: Trial(source, head, recipe) for name, head in heads.items()}, seeds)
    rows = [
        (
            name,
            parameters(heads[name]()),
            episode_flops(heads[name]()),
            picks.closure,
            None if name == against else picks.lead(found[against], picks.floor),
        )
        for name, picks in found.items()
    ]
    method = f"{recipe}; {seeds} seeds; {source.test_episodes:,} test episodes."
    return Table(title, method, ("Ranker", "Parameters", "FLOPs", "Closure", f"Ahead of {against}"), rows)


def hops(lab: Lab) -> Iterator[Table]:
    limits = {"no hops": 0, "1 hop": 1, "2 hops": 2, "4 hops": 4, "resolvent": None}
    heads = {name: partial(Relay, list(BED.features), limit) for name, limit in limits.items()}
    yield _table(lab, "The relay, with its messages cut off", heads, _recipe(lab), "1 hop")


def matched(lab: Lab) -> Iterator[Table]:
    for budget, most, size in (("parameters", PARAMETERS, parameters), ("FLOPs", FLOPS, episode_flops)):
        heads = {name: widest(head, most, size) for name, head in HEADS.items()}
        yield _table(lab, f"At matched {budget}", heads, _recipe(lab), "one hop")


PARTS = (hops, matched)
