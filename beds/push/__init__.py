"""Bed `push`: CEM plans to push a block through a learned world model, and MuJoCo says what comes of each plan."""

from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from beds.bed import Bed, Episodes, Exam, Floats, Recipe, Terms
from beds.cache import Cache
from beds.ordering import nearest_first, ranks
from beds.push import world as push_world
from beds.push.world import MOVES
from resolvent.objectives import ObjectiveName

CANDIDATES = 16
STANDOFF = 12.5  # cm from the block's estimated centre to the finger: no start error makes them overlap
RADIANS_A_CM = 0.1  # the error in the block's angle, beside that in its place
LARGEST_SIGMA = 1.5
LARGEST_ERROR = 2.5  # standard deviations, along each axis
MODEL_SEED = 2  # the training set's is 0, and the default exam's 1


@dataclass(frozen=True)
class Problems:
    """What the planner believes, in the frame where the block seems to lie at 0 and the goal on the x axis."""

    start: Floats  # [N, 5]: the block's x, y and angle, and the finger's x and y
    goal: Floats  # [N, 2]

    @classmethod
    def draw(cls, count: int, rng: np.random.Generator) -> Self:
        angle, bearing, reach = rng.uniform([-np.pi / 4, -0.4, 5], [np.pi / 4, 0.4, 10], (count, 3)).T
        zero = np.zeros(count)
        start = np.column_stack([zero, zero, angle, -STANDOFF * np.cos(bearing), STANDOFF * np.sin(bearing)])
        return cls(start.astype(np.float32), np.column_stack([reach, zero]).astype(np.float32))


@dataclass(frozen=True, kw_only=True)
class Effort:
    """How much simulation goes into the bed."""

    model_rollouts: int
    model_steps: int
    label_draws: int  # of the true start, behind a training label
    exam_draws: int  # behind a test label
    bayes_draws: int  # behind the Bayes pick


class Push(Bed):
    family: ClassVar = "push"
    version: ClassVar = 2
    summary: ClassVar = "16 plans from CEM, to push a block whose pose is misjudged; MuJoCo executes them"
    objective: ClassVar[ObjectiveName] = "cost"
    terms: ClassVar = Terms(
        numbers=20_000,
        flops=2_000_000,
        recipe=Recipe(steps=1000, batch=64, learning_rate=1e-2, learning_rates=(1e-4, 1e-1)),
        training_episodes=6144,
        test_episodes=1024,
        floor_margin=0.005,
        pool_margin=0.002,
        pool=("deepsets", "set-transformer", "resolvent"),
    )
    effort: ClassVar = Effort(model_rollouts=100_000, model_steps=10_000, label_draws=8, exam_draws=32, bayes_draws=64)
    fixed_exam: ClassVar = True
    distance_features: ClassVar = ("distance", "distance_rank")

    sigma: float = Field(1.0, ge=0, le=LARGEST_SIGMA, description="Size of the error in the block's place, in cm")

    @classmethod
    def missing(cls) -> str | None:
        if find_spec("mujoco") is None:
            return f"Bed {cls.family} needs MuJoCo. Install it with: pip install 'daedalus[push]'"
        return None

    @property
    def candidates(self) -> int:
        return CANDIDATES

    @property
    def features(self) -> tuple[str, ...]:
        return (
            *("offset_0", "offset_1", "turn", "distance", "distance_rank"),
            *("gradient_0", "gradient_1", "gradient_2", "spread"),
            *("reach", "angle_sin", "angle_cos", "finger"),
            *(f"path_{index}" for index in range(2 * MOVES)),
        )

    @property
    def cache_key(self) -> tuple[str, str]:
        """The episodes also depend on the simulator's version, and on how long it is run."""
        if message := self.missing():
            raise ModuleNotFoundError(message, name="mujoco")
        digest, code = super().cache_key
        return digest, f"{code} {self.effort} MuJoCo {metadata.version('mujoco')}"

    def distance(self, features: Floats) -> Floats:
        return features[..., self.features.index("distance")]

    def draw_training(self, count: int, rng: np.random.Generator, cache: Cache) -> Episodes:
        problems, plans, features = self._propose(count, rng, cache)
        return Episodes(features=features, expected=-self._mean_cost(problems, plans, self.effort.label_draws, rng))

    def draw_exam(self, count: int, rng: np.random.Generator, cache: Cache) -> Exam:
        """Return the first `count` of the fixed test episodes, whatever `rng` is: fresh ones would take minutes."""
        arrays = {name: array[:count] for name, array in self._test_set(cache).items()}
        cost = np.linalg.norm(arrays["realised"] - arrays["goal"][:, None], axis=2)
        return Exam(
            features=arrays["features"],
            expected=-arrays["mean_cost"],
            realised=-cost,
            cost=cost,
            bayes_pick=arrays["bayes_pick"],
        )

    def endpoints(self, cache: Cache) -> dict[str, Floats]:
        """Return the test episodes, as `diagnose` reads them."""
        arrays = self._test_set(cache)
        goal = arrays["goal"]
        return {"predicted": arrays["features"][..., :2] + goal[:, None], "realised": arrays["realised"], "goal": goal}

    def world_model(self, cache: Cache) -> dict[str, Floats]:
        """Return the weights of the one model that serves every setting. It learns from CEM's first plans."""
        from beds.push import planner as push_planner

        def fit() -> dict[str, Floats]:
            rng = np.random.default_rng(MODEL_SEED)
            problems = Problems.draw(self.effort.model_rollouts, rng)
            starts = Push(sigma=LARGEST_SIGMA).true_starts(problems, 1, rng)[:, 0]
            plans = push_planner.first_plans(problems.start, problems.goal, 1, rng)[:, 0]
            return push_planner.fit(starts, plans, push_world.roll(starts, plans), self.effort.model_steps)

        return cache.arrays(f"{self.family} world model", self.cache_key[1], fit)

    def true_starts(self, problems: Problems, draws: int, rng: np.random.Generator) -> Floats:
        """Draw true starts [N, draws, 5]. Each alone follows the posterior, and together they are evenly spread."""
        from scipy.stats import qmc, truncnorm  # half a second, which finding a bed by its name need not pay

        net = qmc.Sobol(3, rng=rng).random(draws)
        uniform = (net + rng.random((len(problems.start), 1, 3))) % 1
        errors = truncnorm.ppf(uniform, -LARGEST_ERROR, LARGEST_ERROR) * self._error_sizes
        return (problems.start[:, None] - np.pad(errors, ((0, 0), (0, 0), (0, 2)))).astype(np.float32)

    @property
    def _error_sizes(self) -> Floats:
        return self.sigma * np.array([1, 1, RADIANS_A_CM], np.float32)

    def _test_set(self, cache: Cache) -> dict[str, np.ndarray]:
        def draw() -> dict[str, np.ndarray]:
            rng = np.random.default_rng(self.exam_seed)
            problems, plans, features = self._propose(self.terms.test_episodes, rng, cache)
            return {
                "features": features,
                "goal": problems.goal,
                "realised": push_world.roll(self.true_starts(problems, 1, rng), plans)[..., :2],
                "mean_cost": self._mean_cost(problems, plans, self.effort.exam_draws, rng),
                "bayes_pick": self._mean_cost(problems, plans, self.effort.bayes_draws, rng).argmin(1),
            }

        return cache.arrays(f"{self.family} test set", (self.cache_key, self.exam_seed), draw)

    def _mean_cost(self, problems: Problems, plans: Floats, draws: int, rng: np.random.Generator) -> Floats:
        """Return each plan's mean cost [N, K] in the true simulator, over starts that an episode's plans share."""
        ends = push_world.roll(self.true_starts(problems, draws, rng)[:, :, None], plans[:, None])  # [N, draws, K, 3]
        return np.linalg.norm(ends[..., :2] - problems.goal[:, None, None], axis=3).mean(1)

    def _propose(self, count: int, rng: np.random.Generator, cache: Cache) -> tuple[Problems, Floats, Floats]:
        from beds.push import planner as push_planner  # imports torch, which a prepared bed does not need

        problems, weights = Problems.draw(count, rng), self.world_model(cache)
        plans = push_planner.propose(weights, problems.start, problems.goal, CANDIDATES, rng)
        ends, slopes = push_planner.predict(weights, problems.start, plans, problems.goal)
        features = _describe(problems, plans, ends, slopes * self._error_sizes)
        plans, features = nearest_first(self.distance(features), plans, features)
        return problems, plans, features


def _describe(problems: Problems, plans: Floats, ends: Floats, gradient: Floats) -> Floats:
    """Return the features [N, K, F], each of a size near 1."""
    start, goal = problems.start, problems.goal
    offset = ends[..., :2] - goal[:, None]
    distance = np.linalg.norm(offset, axis=2)
    scene = np.column_stack([(goal[:, 0] - 7.5) / 2, np.sin(4 * start[:, 2]), np.cos(4 * start[:, 2]), start[:, 4] / 3])
    along = np.arange(1, MOVES + 1)[:, None] / MOVES
    straight = along * push_world.straight_push(start, goal)[:, None, None]  # [N, 1, MOVES, 2]
    return np.dstack(
        [
            offset,
            2 * ends[..., 2],
            distance,
            ranks(distance),
            gradient,
            np.linalg.norm(gradient, axis=2),
            np.broadcast_to(scene[:, None], (*distance.shape, 4)),
            (plans.cumsum(2) - straight).reshape(*distance.shape, -1) / 2,
        ]
    ).astype(np.float32)
