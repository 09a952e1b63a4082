"""Try a trained graph on real and on odd episodes, and measure how far it is from each claim."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from beds.bed import Bed
from graders.execution.odd_episodes import categorical_columns, distorted, mildly_rescaled
from graders.execution.presentation import Presentation
from graders.execution.sealed_trainer import GraphRankers
from graders.limits import Limits
from graders.statistics.rank_difference import agreement, rank_changes, rank_range, reordered_episodes
from graders.statistics.score_difference import Precision, ScoreDifference, usual_sizes
from sandbox.graph import Graph, Named, Node, encode_graph
from sandbox.messages import Inspect, Inspected, Model, Solve
from sandbox.operations import SOLVES, SPECTRAL, family

EVERY = slice(None)
REORDERED = "the ranking changes"
overflow_is_quiet = np.errstate(all="ignore")  # an odd episode's scores need not be finite


class Probes:
    """Measures one mode of a trained graph. Every method raises `Rejection` if the graph fails on a probe.

    `scores` and `in_planner_order` [seeds, N, K] are what the rankers gave `exam`. The real episodes are the test set
    itself, so no graph can behave for the probes and not for its score.
    """

    @overflow_is_quiet
    def __init__(
        self,
        bed: Bed,
        rankers: GraphRankers,
        exam: Presentation,
        scores: np.ndarray,
        in_planner_order: np.ndarray,
        limits: Limits,
        rng: np.random.Generator,
    ) -> None:
        self.bed, self.rankers, self.exam, self.limits, self.rng = bed, rankers, exam, limits, rng
        self.scores, self.in_planner_order = scores, in_planner_order
        self._batch, trace = bed.terms.recipe.batch, rankers.graph.eval
        # The episodes that are shown first, which can be scored again in the same batches with the same random numbers.
        self._sample = exam.shown_episodes()[: min(limits.probe_batches * self._batch, len(exam.features) // 2)]
        self._samples = trace.samples()
        solves = any(family(node.op) in (*SOLVES, *SPECTRAL) for node in trace.nodes)
        real = exam.real()[self._sample]
        self.precision = Precision.measure(scores[:, self._sample], real, rankers.graph.last_place(), solves)
        self._usual_sizes = usual_sizes(exam.features[self._sample][real])
        self._odd: list[tuple[Presentation, np.ndarray]] = []
        self._solves: list[Solve] | None = None

    def in_train_mode(self) -> "Probes | None":
        """Return probes of the first seed in train mode, on a sample of the exam, or None if the modes are alike."""
        graph, model = self.rankers.graph, self.rankers.models[0]
        train, evaluation = ([_with_grad(node) for node in each.nodes] for each in (graph.train, graph.eval))
        if train == evaluation and graph.train.scores == graph.eval.scores:
            return None
        graph = Graph(graph.stored, graph.train, graph.train)
        model = structs.replace(model, graph=encode_graph(graph), sizes=model.sizes and (model.sizes[0],) * 2)
        rankers, exam = GraphRankers(graph, [model], self.rankers.executor), self.exam.select(self._sample)
        waits = [rankers.start_scoring(each) for each in (exam, exam.in_planner_order())]
        return Probes(self.bed, rankers, exam, waits[0](), waits[1](), self.limits, self.rng)

    @overflow_is_quiet
    def leak(self) -> str | None:
        """Say what changes, beyond rounding, when half of the episodes in a batch are swapped for others."""
        count, shown, models = len(self._sample), self.exam.shown_episodes(), self.rankers.models
        kept = self.rng.permutation(count) < count / 2
        first = self.exam.select(self._sample)
        second = self.exam.select(np.where(kept, self._sample, shown[count : 2 * count]))
        one, other = self.scores[:, self._sample[kept]], self._score(second, models)[:, kept]
        difference = self._difference(one, other, first, kept)
        if size := difference.widespread(self._unsettled_by_chance):
            return _moves(size)
        suspicion = difference.suspicion()
        suspects = [divmod(int(suspicion.argmax()), suspicion.shape[1])] if suspicion.max() > 1 else []
        for seed, pair in enumerate(zip(one, other, strict=True)):
            reordered = reordered_episodes(*pair, difference.real, difference.precision, self.limits)
            suspects += [(seed, each) for each in reordered[:1]]
        for seed, episode in suspects[:2]:
            start = np.flatnonzero(kept)[episode] // self._batch * self._batch
            batch = np.resize(np.arange(count)[start : start + self._batch], self._batch)
            repeats = self._repeat(models[seed], first.select(batch), second.select(batch), kept[batch])
            if found := self._persists(repeats):
                return found
        return None

    @overflow_is_quiet
    def inequivariance(self) -> str | None:
        """Say what changes, beyond rounding and chance, when the same candidates are listed in another order."""
        exam, models = self.exam, self.rankers.models
        difference = self._difference(self.scores, self.in_planner_order, exam)
        if size := difference.widespread(self._unsettled_by_chance) or difference.one_sided():
            return _moves(size)
        if found := self._confirm(models, difference, exam, exam.in_planner_order()):
            return found
        models = models[:1] if self._samples else models  # noise makes every seed a suspect, and that takes long
        for odd, scores in self._odd_episodes():
            reordered = replace(odd, order=self.rng.permuted(odd.order, axis=1))
            difference = self._difference(scores[: len(models)], self._score(reordered, models), odd)
            if found := self._confirm(models, difference, odd, reordered):
                return found
        return None

    @overflow_is_quiet
    def reach(self) -> float:
        """Return the farthest that a score lies from minus the distance rank."""
        reaches = []
        for episodes, scores in ((self.exam, self.scores), *self._odd_episodes()):
            real = episodes.real()
            distance = np.where(real, self.bed.distance(episodes.features), np.nan)
            least, most = rank_range(distance, self.limits.near_tie)
            last = np.maximum(real.sum(1, keepdims=True) - 1, 1)
            reach = np.maximum(scores + least / last, -scores - most / last)
            reaches.append(float(np.nan_to_num(reach, nan=0).max(where=real, initial=0)))
        return max(reaches)

    def solves(self) -> list[Solve]:
        """Return the measures of each solving node, for each seed, on real and on odd episodes."""
        if self._solves is None:
            trials = [(self._some_episodes(len(self._sample)), model, True) for model in self.rankers.models]
            trials += [(odd, model, False) for odd, _ in self._odd_episodes() for model in self.rankers.models]
            replies = [
                self.rankers.executor.ask(Inspect(model, episodes.inputs(), episodes.seed, real), Inspected)
                for episodes, model, real in trials
            ]
            self._solves = [solve for reply in replies for solve in reply.result().solves]
        return self._solves

    def unanswered(self) -> float:
        """Return the share of the mildest odd episodes whose scores are not finite, for the seed with the most."""
        return float((~np.isfinite(self._odd_episodes()[-1][1])).any(2).mean(1).max())

    @overflow_is_quiet
    def _odd_episodes(self) -> list[tuple[Presentation, np.ndarray]]:
        """Return distorted episodes with their scores, and then milder ones if any of those scores is not finite."""
        if not self._odd:
            free = self._free_columns(keep_categories=True)
            for distort in (distorted, mildly_rescaled):
                odd = self._some_episodes(self.limits.odd_batches * self._batch)
                odd.features[..., free] = distort(odd.features, self.rng)[..., free]
                self._odd.append((odd, scores := self._score(odd, self.rankers.models)))
                if np.isfinite(scores).all():
                    break
        return self._odd

    def _confirm(
        self, models: list[Model], difference: ScoreDifference, first: Presentation, second: Presentation
    ) -> str | None:
        """Repeat the episodes that changed most, in their scores or their ranking, and say what change persists."""
        limits = self.limits
        for seed, suspicion in enumerate(difference.suspicion()):
            moved = np.argsort(-suspicion)[: min(limits.probe_suspects, (suspicion > 1).sum())]
            one, other = difference.one[seed], difference.other[seed]
            reordered = reordered_episodes(one, other, difference.real, difference.precision, limits)
            suspects = np.concatenate([moved, reordered])
            if not len(suspects):
                continue
            if self._samples:
                found = self._confirm_under_noise(models[seed], suspects, first, second)
            else:
                suspects = suspects[: 2 * limits.probe_suspects]
                found = self._persists(self._repeat(models[seed], first.select(suspects), second.select(suspects)))
            if found:
                return found
        return None

    def _confirm_under_noise(
        self, model: Model, suspects: np.ndarray, first: Presentation, second: Presentation
    ) -> str | None:
        """Add up the evidence of many episodes. While that leaves the answer open, try fewer of them more often."""
        limits = self.limits
        # A graph may share its random numbers within a batch, so each repeat fills whole batches of its own.
        count = -(-limits.sampled_suspects // self._batch) * self._batch
        for most in (count, limits.probe_suspects, 2):
            suspects = suspects[:most]
            copies = np.arange(count) % len(suspects)
            repeats = self._repeat(model, first.select(suspects[copies]), second.select(suspects[copies]))
            if moved := repeats.persistent():
                return _moves(moved)
            changes = (np.arange(len(suspects))[:, None] == copies) @ self._rank_changes(repeats)  # summed by episode
            agreed = agreement(changes.reshape(len(changes), 1, -1))[0]
            if agreed > limits.rank_agreement:
                return REORDERED
            if agreed < limits.open_agreement:
                break
            suspects = suspects[np.argsort(-agreement(changes))]
        return None

    def _persists(self, repeats: ScoreDifference) -> str | None:
        if moved := repeats.persistent():
            return _moves(moved)
        return REORDERED if agreement(self._rank_changes(repeats)).max() > self.limits.rank_agreement else None

    def _rank_changes(self, repeats: ScoreDifference) -> np.ndarray:
        return rank_changes(repeats.one, repeats.other, repeats.real, repeats.precision, self.limits)

    def _repeat(
        self, model: Model, first: Presentation, second: Presentation, compared: np.ndarray | slice = EVERY
    ) -> ScoreDifference:
        """Score both presentations many times, each time under one small nudge, so that rounding falls differently."""
        repeats, (episodes, candidates, features) = self.limits.probe_repeats, first.features.shape
        free = self._free_columns(keep_categories=any(map(_makes_indices, self.rankers.graph.eval.nodes)))
        size = max(self.limits.probe_nudge, 4 * self.precision.inner) * free.astype(np.float32)
        nudge = 1 + size * self.rng.standard_normal((repeats * episodes, candidates, features), np.float32)
        seed, waits = int(self.rng.integers(2**31)), []
        for presentation in (first, second):
            tiled = replace(presentation.select(np.tile(np.arange(episodes), repeats)), seed=seed)
            tiled.features[:] *= nudge
            waits.append(tiled.start_scoring(self.rankers.executor, [model], replace_unsolvable=True))
        one, other = (wait().reshape(repeats, episodes, candidates)[:, compared] for wait in waits)
        return self._difference(one, other, first, compared)

    def _unsettled_by_chance(self) -> float:
        """Return the share of episodes that a new random seed visibly changes, for the seed with the most."""
        if not self._samples:
            return 0
        again = replace(self.exam.select(self._sample), seed=int(self.rng.integers(2**31)))
        difference = self._difference(self.scores[:, self._sample], self._score(again, self.rankers.models), again)
        return float(difference.unsettled().mean(1).max())

    def _free_columns(self, keep_categories: bool) -> np.ndarray:
        """Return which features [F] a probe may alter. The planner's cost and its rank must stay in step."""
        free = np.array([name not in self.bed.distance_features for name in self.bed.features])
        if keep_categories:
            sample = self.exam.select(self._sample)
            free &= ~categorical_columns(sample.features, sample.real())
        return free

    def _some_episodes(self, count: int) -> Presentation:
        return self.exam.select(np.resize(self.rng.permutation(len(self.exam.features)), count))

    def _score(self, episodes: Presentation, models: list[Model]) -> np.ndarray:
        return episodes.start_scoring(self.rankers.executor, models, replace_unsolvable=True)()

    def _difference(
        self, one: np.ndarray, other: np.ndarray, episodes: Presentation, rows: np.ndarray | slice = EVERY
    ) -> ScoreDifference:
        """Compare two scorings of these `rows` of `episodes`."""
        precision = self.precision.on(episodes.features[rows], self._usual_sizes)
        return ScoreDifference(one, other, episodes.real()[rows], precision, self.limits)


def _moves(size: float) -> str:
    return f"a score moves by {size:.3g}"


def _with_grad(node: Node) -> Node:
    return structs.replace(node, no_grad=False)


def _makes_indices(node: Node) -> bool:
    """Whether the node casts to an integer type, as a graph must to look a category up."""
    return family(node.op) in ("to", "_to_copy") and any(
        isinstance(scalar, Named) and "int" in scalar.name for scalar in node.scalars()
    )
