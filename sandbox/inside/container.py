"""The docker backend's entry point. The container has already hidden the host's files."""

import gc

from sandbox.inside.supervisor import supervise


def run() -> None:
    gc.disable()  # until it is warm: collecting while torch is imported takes long and frees nothing
    from sandbox.inside import programs  # after the fork, so that the supervisor stays small and is ready at once

    programs.warm_up()
    programs.serve(restrict_files=lambda: None)


if __name__ == "__main__":
    supervise(run)
