"""The entry point of a sealed submission's container, which has already hidden the host's files."""

from sandbox.inside import landlock
from sandbox.inside.startup import load_program
from sandbox.inside.supervisor import supervise


def run() -> None:
    serve = load_program()
    libraries = landlock.find_libraries()
    # The image also holds the libraries of open submissions, and a verdict must not depend on the backend.
    serve(lambda: landlock.restrict_imports(libraries))


if __name__ == "__main__":
    supervise(run)  # torch is loaded after the fork, so that the supervisor stays small and is ready at once
