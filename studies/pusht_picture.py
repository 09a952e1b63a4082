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

ROWS, COLUMNS = 4, 5
EPISODES = ROWS * COLUMNS  # the seeds from 0, however they go
PANEL, GAP, GUTTER, HEADING = 82, 3, 24, 28  # pixels
SHARPNESS = 3  # how many times larger a panel is drawn at first
ZOOM = 1.25  # over a verdict's own pictures
FRAME_MILLISECONDS, LAST_MILLISECONDS = 160, 2600
PAPER, TABLE, INK, GOAL, FINGER = "#ffffff", "#e9ecf1", "#1f2937", "#a3dbb0", "#2563eb"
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


def draw_frame(bed: PushT, sides: dict[str, list[Film]], move: int, is_over: bool) -> Image.Image:
    pitch = PANEL + GAP
    frame = Image.new("RGB", (len(sides) * (COLUMNS * pitch + GUTTER) - GUTTER + GAP, HEADING + ROWS * pitch), PAPER)
    font = ImageFont.truetype(findfont("DejaVu Sans"), 15)
    for side, (name, films) in enumerate(sides.items()):
        left = GAP + side * (COLUMNS * pitch + GUTTER)
        tally = f": {sum(each.success for each in films)} of {len(films)} reach the goal" if is_over else ""
        ImageDraw.Draw(frame).text((left, 5), name + tally, INK, font)
        for place, each in enumerate(films):
            row, column = divmod(place, COLUMNS)
            panel = _panel(bed, each.states[move], BLOCK[each.success if is_over else None])
            frame.paste(panel, (left + column * pitch, HEADING + row * pitch))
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
    sides = {name: film(bed, cache, arm) for name, arm in arms.items()}
    moves = len(sides["Plain planner"][0].states)
    frames = [draw_frame(bed, sides, move, move == moves - 1) for move in range(moves)]
    first, *rest = (frame.quantize(48, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE) for frame in frames)
    durations = [3 * FRAME_MILLISECONDS, *[FRAME_MILLISECONDS] * (moves - 2), LAST_MILLISECONDS]
    first.save(options.gif, save_all=True, append_images=rest, duration=durations, loop=0, optimize=True)


if __name__ == "__main__":
    main()
