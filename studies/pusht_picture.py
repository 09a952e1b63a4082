"""Draws the README's picture: the first episodes of PushT, under the plain planner and with a graded ranker.

daedalus grade examples/deepsets --bed pusht --save weights.safetensors
python -m studies.pusht_picture examples/deepsets:weights.safetensors pusht.gif
"""

import argparse
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

from beds.cache import Cache
from beds.pusht import PushT
from beds.pusht.task import describe, problem
from beds.pusht.world import State, World
from graders.closed_loop.arms import make_arm
from graders.settings import GraderSettings
from resolvent.reranker import Reranker

EPISODES = 6  # seeds 0 to 5, however they go
PANEL, GAP, HEADING, SHARPNESS = 136, 6, 26, 3  # pixels, and how many times larger a frame is drawn at first
ZOOM = 1.45  # over a verdict's own pictures
FRAME_MILLISECONDS, LAST_MILLISECONDS = 160, 2600
PAPER, TABLE, INK, GOAL, FINGER = "#ffffff", "#f3f4f6", "#1f2937", "#bbe5c3", "#2563eb"
BLOCK = {None: "#7c8aa0", True: "#16a34a", False: "#dc2626"}  # under way, and after a success or a failure


@dataclass(frozen=True)
class Film:
    states: np.ndarray  # [moves + 1, 10], as `describe` gives them
    success: bool


class FilmedWorld(World):
    """Keeps its state after every move. A planner sees only the state after each plan."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.states = [state]

    def run(self, moves: Iterable[complex]) -> State:
        for move in moves:
            self.states.append(super().run([move]))
        return self.states[-1]


def film(bed: PushT, cache: Cache, reranker: Reranker) -> list[Film]:
    worlds: list[FilmedWorld] = []

    def new_world(start: State) -> World:
        worlds.append(FilmedWorld(start))
        return worlds[-1]

    successes = bed.task(cache)(range(EPISODES), reranker, new_world=new_world)["success"]
    return [
        Film(describe(np.array(world.states, np.complex64), np.array(problem(seed)[1], np.complex64), 0), bool(success))
        for seed, (world, success) in enumerate(zip(worlds, successes, strict=True))
    ]


def draw_frame(bed: PushT, rows: dict[str, list[Film]], move: int, is_over: bool) -> Image.Image:
    size = (EPISODES * (PANEL + GAP) + GAP, len(rows) * (HEADING + PANEL + GAP))
    frame = Image.new("RGB", size, PAPER)
    font = ImageFont.truetype(findfont("DejaVu Sans"), 14)
    for row, (name, films) in enumerate(rows.items()):
        top = row * (HEADING + PANEL + GAP)
        tally = f":  {sum(each.success for each in films)} of {len(films)} reach the goal" if is_over else ""
        ImageDraw.Draw(frame).text((GAP + 1, top + 6), name + tally, INK, font)
        for column, each in enumerate(films):
            panel = _panel(bed, each.states[move], BLOCK[each.success if is_over else None])
            frame.paste(panel, (GAP + column * (PANEL + GAP), top + HEADING))
    return frame


def _panel(bed: PushT, state: np.ndarray, block_colour: str) -> Image.Image:
    side = PANEL * SHARPNESS
    panel = Image.new("RGB", (side, side), TABLE)
    for outline, colour in zip(bed.outlines(state), (GOAL, block_colour, FINGER), strict=True):
        points = side * (0.5 + ZOOM * (np.array(outline) / 100 - 0.5))
        ImageDraw.Draw(panel).polygon(points.ravel().tolist(), colour)
    return panel.reduce(SHARPNESS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ranker", help="SUBMISSION:WEIGHTS, as in `daedalus trial`")
    parser.add_argument("gif", type=Path, help="the file to write")
    options = parser.parse_args()
    bed, cache = PushT(), Cache(GraderSettings().cache)
    arms = {"Plain planner": Reranker(), "With the ranker": make_arm("the ranker", options.ranker).reranker}
    rows = {name: film(bed, cache, arm) for name, arm in arms.items()}
    moves = len(rows["Plain planner"][0].states)
    frames = [draw_frame(bed, rows, move, move == moves - 1) for move in range(moves)]
    first, *rest = (frame.quantize(64, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE) for frame in frames)
    durations = [3 * FRAME_MILLISECONDS, *[FRAME_MILLISECONDS] * (moves - 2), LAST_MILLISECONDS]
    first.save(options.gif, save_all=True, append_images=rest, duration=durations, loop=0, optimize=True)


if __name__ == "__main__":
    main()
