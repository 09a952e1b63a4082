"""The parent of open submissions' sandboxes, in either backend. It imports the libraries once, and then only forks."""

import os
import shutil
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import msgspec

from sandbox.inside import landlock
from sandbox.inside.confine import hide_from_other_processes
from sandbox.inside.startup import Program, load_program
from sandbox.inside.zygote import fork_on_request
from sandbox.open_parent import ParentOptions

# A submission can import these distributions and what they require, beside all that a sealed submission can.
DISTRIBUTIONS = ("cloudpickle", "lightgbm", "scikit-learn", "scipy", "xgboost", "xgboost-cpu")


def main(options: ParentOptions, root: str) -> None:
    hide_from_other_processes()
    landlock.load_system_libraries()
    libraries = landlock.find_libraries((*DISTRIBUTIONS, *options.packages))
    # First, or a library would import the optional packages that happen to be installed on this machine.
    landlock.restrict_imports(libraries)

    def warm_up() -> Program:
        from sandbox.inside import open_libraries, open_program

        open_libraries.warm_up(options, libraries)
        return open_program.serve

    serve = load_program(warm_up)

    def run(folder: Path) -> None:
        os.chdir(folder)
        serve(landlock.restrict_files if options.hide_files else lambda: None)

    @lru_cache(maxsize=1)  # the rules stand until another submission's folder is named
    def prepare(message: bytes) -> Callable[[], None]:
        folder = Path(os.fsdecode(message))
        if options.hide_files:
            landlock.prepare_rules(libraries, folder)
        return partial(run, folder)

    fork_on_request(prepare)
    shutil.rmtree(root, ignore_errors=True)  # the host has died, and cannot


if __name__ == "__main__":
    main(msgspec.json.decode(sys.argv[1], type=ParentOptions), sys.argv[2])
