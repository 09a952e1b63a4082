"""Run a study. It prints its tables, and writes them and its plots. A run that was stopped resumes."""

import argparse
import importlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from studies import STUDIES
from studies.lab import Lab
from studies.plots import Plot
from studies.tables import Table


def run(study: str, lab: Lab, only: Sequence[str] = ()) -> dict[str, Table]:
    """The study's tables by title. Each part's are also written to `lab.folder`/STUDY/PART.md."""
    parts = {part.__name__.replace("_", "-"): part for part in importlib.import_module(STUDIES[study]).PARTS}
    if unknown := set(only) - set(parts):
        raise SystemExit(f"{study} has no part {unknown.pop()!r}. Its parts are: {', '.join(parts)}.")
    folder, tables = lab.folder / study, {}
    folder.mkdir(parents=True, exist_ok=True)
    for name in only or parts:
        bench, pages = replace(lab, used=[]), []
        for result in parts[name](bench):
            if isinstance(result, Plot):
                result.save(folder)
            else:
                tables[result.title] = result
                pages.append(result.markdown())
        page = "\n\n".join([*pages, bench.provenance()]) + "\n"
        (folder / f"{name}.md").write_text(page, encoding="utf-8")
        print(page, flush=True)
    return tables


def main(words: Sequence[str] | None = None) -> None:
    options = argparse.ArgumentParser(prog="python -m studies", description=__doc__)
    options.add_argument("study", choices=STUDIES)
    options.add_argument("parts", nargs="*", metavar="PART", help="only these parts of it")
    options.add_argument("--quick", action="store_true", help="a small size, which takes seconds")
    options.add_argument("--out", type=Path, default="build/studies", help="results and finished cells (%(default)s)")
    options.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu", help="where to train")
    options.add_argument("--jobs", type=int, default=1, help="cells at a time, each on one of torch's threads")
    arguments = options.parse_intermixed_args(words)
    if arguments.jobs < 1:
        options.error("--jobs must be at least 1")
    try:
        torch.zeros(1, device=arguments.device)
    except (AssertionError, RuntimeError) as error:
        options.error(f"torch cannot use the device {arguments.device!r}: {str(error).splitlines()[0]}")
    run(arguments.study, Lab(arguments.out, arguments.quick, arguments.device, arguments.jobs), arguments.parts)


if __name__ == "__main__":
    main()
