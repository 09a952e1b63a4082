"""The races against the full rollout: what each loses in NS, and how many times fewer calls it makes.

This runs them on a problem that nothing was tuned on. `python -m studies torus races` runs them on torus.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from beds.dial import Dial, Problems
from beds.dial import world as dial_world
from beds.torus import Torus
from beds.torus import world as torus_world
from benchmarks import harness
from resolvent.race import Raced, Rollout, bernstein_race, budget_race, race

LEADS = (12, 16, 20, 24, 32)
MEMBERS = 256
LINEARISATION = 3  # rollouts that one candidate's margin and gradient are charged as
PUBLISHED_BUDGET = 656  # rollouts a decision for 8 candidates, linearisations included


@dataclass(frozen=True)
class Course:
    rollout: Rollout
    margin: np.ndarray
    gradient: np.ndarray
    chances: np.ndarray  # [N, K], from draws that no race sees


def torus(lead: int, episodes: int, rng: np.random.Generator) -> Course:
    bed = Torus(lead=lead)
    starts, _ = bed.propose(episodes, rng)
    starts = starts[:, rng.permutation(bed.candidates)]
    offset, _, slope = bed.linearise(starts)
    margin = torus_world.RADIUS - np.linalg.norm(offset, axis=-1)

    def rollout(episode: Tensor, candidate: Tensor, noise: Tensor) -> Tensor:
        ends = torus_world.roll(starts[episode, candidate] + bed.noise * noise.numpy(), lead)
        return torch.from_numpy(np.linalg.norm(ends, axis=-1) < torus_world.RADIUS)

    return Course(rollout, margin, -slope, bed.posterior(starts, rng, draws=2048))


def dial(episodes: int, rng: np.random.Generator, radius: float = 2.5, candidates: int = 8) -> Course:
    """A problem that nothing was tuned on: end within `radius` of the goal under dial's dynamics, at q = 1."""
    problems, sigma = Problems.draw(episodes, rng), Dial(q=1).sigma

    def margin(episode: np.ndarray, candidate: np.ndarray, noise: np.ndarray) -> np.ndarray:
        ends = dial_world.roll(problems.start[episode] + sigma * noise, problems.plans[episode, candidate])
        return radius - np.linalg.norm(ends - problems.goal[episode], axis=-1)

    def rollout(episode: Tensor, candidate: Tensor, noise: Tensor) -> Tensor:
        return torch.from_numpy(margin(episode.numpy(), candidate.numpy(), noise.float().numpy()) > 0)

    each = partial(margin, *np.indices((episodes, candidates)))
    nudges = 1e-4 * np.eye(dial_world.STATE)
    gradient = np.stack([(each(nudge) - each(-nudge)) / 2e-4 for nudge in nudges], -1)
    draws = 1024
    successes = sum(each(rng.standard_normal((episodes, 1, dial_world.STATE), np.float32)) > 0 for _ in range(draws))
    return Course(rollout, each(0 * nudges[0]), gradient, np.asarray(successes) / draws)


def runners(seed: int) -> dict[str, Callable[..., Raced]]:
    return {
        "race": partial(race, seed=seed),
        "bernstein_race": partial(bernstein_race, seed=seed),
        "budget_race": partial(budget_race, budget=PUBLISHED_BUDGET - 8 * LINEARISATION, seed=seed),
    }


def full_rollout(course: Course, members: int, rng: np.random.Generator) -> np.ndarray:
    """The chance [N] that its pick succeeds. Its counts are binomial, so they are drawn without rolling out."""
    chances = course.chances.astype(float)
    counts = rng.binomial(members, chances, (16, *chances.shape))
    return chances[np.arange(len(chances)), (counts + rng.random(counts.shape)).argmax(-1)].mean(0)


def run(runner: Callable[..., Raced], course: Course) -> tuple[np.ndarray, float]:
    """The chance [N] that its pick succeeds, and how many times fewer calls it makes than the full rollout."""
    raced = runner(course.rollout, torch.from_numpy(course.margin), torch.from_numpy(course.gradient))
    saving = (MEMBERS + 1) / (LINEARISATION + raced.rollouts.double().mean().item())
    return course.chances[np.arange(len(course.chances)), raced.pick], saving


def measure(runner: Callable[..., Raced], course: Course, rng: np.random.Generator) -> tuple[float, float, float]:
    """The loss in NS against the full rollout, its standard error, and the saving."""
    full, (chance, saving) = full_rollout(course, MEMBERS, rng), run(runner, course)
    loss = (full - chance) / (full.mean() - course.chances.mean(dtype=float))
    return loss.mean(), loss.std() / len(loss) ** 0.5, saving


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--episodes", type=int, default=2000)
    options.add_argument("--seed", type=int, default=1)
    arguments = options.parse_args()
    torch.set_num_threads(1)
    rng = np.random.default_rng(arguments.seed)
    course = dial(arguments.episodes, rng)
    results = {name: measure(runner, course, rng) for name, runner in runners(arguments.seed).items()}
    rows = [(name, f"{loss:+.4f} ± {error:.4f}", f"{saving:.1f}") for name, (loss, error, saving) in results.items()]
    harness.print_table(["Form", "NS lost", "Times fewer calls"], rows)


if __name__ == "__main__":
    main()
