"""Verdicts an hour from a server whose queue is never empty, under `docker` and `local`, with default settings."""

import argparse
import os
from itertools import islice

from benchmarks.harness import figure, print_table
from benchmarks.serving import running_service, variants
from service.client import Client

UNCOUNTED = 2  # the first verdicts also wait for sandboxes to start


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--verdicts", type=int, default=12, help="that are timed in each sandbox")
    count = options.parse_args().verdicts
    local, docker = (verdicts_an_hour(sandbox, count) for sandbox in ("local", "docker"))
    print_table(
        ["`local`, an hour", "`docker`, an hour", "Ratio"], [[figure(local), figure(docker), f"{docker / local:.0%}"]]
    )


def verdicts_an_hour(sandbox: str, count: int) -> float:
    """Second draws for the leaderboard, if any fall between the verdicts, take their time and are not counted."""
    os.environ["DAEDALUS_SANDBOX"] = sandbox
    with running_service() as (settings, url, _), Client(url) as client:
        ids = [client.submit(folder).id for folder in islice(variants(settings.data / "variant"), UNCOUNTED + count)]
        verdicts = [client.wait(id) for id in ids]
    if unscored := [each for each in verdicts if each.score is None]:
        raise SystemExit(f"A submission got no score: {unscored[0].reason}")
    ended = sorted(each.finished_at.timestamp() for each in verdicts)
    return 3600 * count / (ended[-1] - ended[UNCOUNTED - 1])


if __name__ == "__main__":
    main()
