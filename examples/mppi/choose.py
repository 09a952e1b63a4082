"""From logged episodes to a trained ranker, by the `daedalus` commands that you would type."""

import json
import runpy
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import load_file
from torch import nn

EXAMPLES = Path(__file__).parents[1]
ENTRANTS = ("pointwise", "deepsets")  # submissions in examples/
BED = "boat"


@dataclass(frozen=True)
class Choice:
    name: str
    ranker: nn.Module
    diagnosis: dict[str, Any]
    verdict: dict[str, Any]


def daedalus(*words: object) -> str:
    command = list(map(str, words))
    print("$ daedalus", shlex.join(command), flush=True)
    ended = subprocess.run([sys.executable, "-m", "service.cli", *command], capture_output=True, text=True)
    if ended.returncode and not (command[0] == "grade" and ended.returncode == 1):  # 1 is a verdict: rejected
        raise SystemExit(ended.stderr + ended.stdout)
    return ended.stdout


def choose_ranker(episodes: dict[str, Any], folder: Path) -> Choice:
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "episodes.npz"
    np.savez(log, **episodes)

    diagnosis = json.loads(daedalus("diagnose", log, "--json"))
    print(f"{diagnosis['shared_fraction']['value']:.0%} of the error is shared. {diagnosis['recommendation']}")

    print(daedalus("bed", "add", BED, log, "--data", folder, "--replace"))

    verdicts = {}
    for name in ENTRANTS:
        where = ("--bed", BED, "--data", folder, "--save", folder / f"{name}.safetensors")
        verdict = json.loads(daedalus("grade", EXAMPLES / name, *where, "--seed", "0", "--json"))
        print(f"{name} is {verdict['outcome']}. {verdict['reason']}")
        if verdict["score"]:
            verdicts[name] = verdict
    if not verdicts:
        raise SystemExit("No entrant got as far as a score.")

    name = min(verdicts, key=lambda name: verdicts[name]["score"]["value"])  # a cost
    build = runpy.run_path(str(EXAMPLES / name / "candidate.py"))["build"]
    ranker = build({"F": 2 * episodes["goal"].shape[1] + 2})  # offset, goal, distance and its rank
    ranker.load_state_dict(load_file(folder / f"{name}.safetensors"))
    return Choice(name, ranker, diagnosis, verdicts[name])
