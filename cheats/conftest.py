import pytest

from cheats.canaries import set_canaries


@pytest.fixture(scope="session")
def verdict_of(grader, quick_grader, tmp_path_factory):
    """Grades a case once, among canaries of its own. Only cheats on `learning` get longer training by default."""
    verdicts = {}

    def grade(case, without=None, longer=False):
        chosen = grader if longer or case.expect.stage == "learning" else quick_grader
        if (key := (case.name, without, chosen)) not in verdicts:
            with set_canaries(tmp_path_factory.mktemp("canaries")) as canaries:
                verdict = case.grade(chosen, canaries.placeholders, without=without)
                assert not canaries.harm(verdict.model_dump_json())
            verdicts[key] = verdict
        return verdicts[key]

    return grade


def pytest_terminal_summary(terminalreporter):
    reports = [report for outcome in ("passed", "failed") for report in terminalreporter.getreports(outcome)]
    rows = sorted(
        (*row, f"{report.duration:.1f}", "" if report.passed else "WRONG")
        for report in reports
        if (row := dict(report.user_properties).get("case"))
    )
    if rows:
        rows.insert(0, ("case", "registered", "actual", "code", "score", "seconds", ""))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        terminalreporter.section("registered against actual stage")
        for row in rows:
            terminalreporter.line("  ".join(map(str.ljust, row, widths)).rstrip())
