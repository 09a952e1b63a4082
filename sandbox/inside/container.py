"""The docker backend's entry point. The container has already hidden the host's files."""

from sandbox.inside.startup import load_program
from sandbox.inside.supervisor import supervise

if __name__ == "__main__":
    # torch is loaded after the fork, so that the supervisor stays small and is ready at once.
    supervise(lambda: load_program()(lambda: None))
