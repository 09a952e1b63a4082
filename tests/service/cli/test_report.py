"""What a verdict looks like in a terminal."""

import io
import json
import os
import re
import unicodedata
from contextlib import redirect_stdout

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer import Exit

from graders.verdict import Score, StageResult, Verdict
from service.cli.output import conclude
from service.cli.terminal import note, progress

HOSTILE = "[red]a[/nope] [link=x]:smile: \x1b[2J\x1b]0;title\x07 \x9b31m \r\x08\x7f \u202e"
SPELLED_OUT = r"[red]a[/nope] [link=x]:smile: \x1b[2J\x1b]0;title\x07 \x9b31m \r\x08\x7f \u202e"


def scored(outcome="admissible", **changes):
    figures = {"objective": "hit", "value": 0.381, "low": 0.379, "high": 0.383, "seeds": [0.380, 0.382]}
    figures |= {"floor": 0.322, "ceiling": 0.3835, "closure": 0.96, "ns": 0.98, "episodes": 8192}
    score = Score(**figures | {"regret": 0.70, "floor_regret": 0.59} | changes)
    return Verdict(name="deepsets", bed="shift", outcome=outcome, score=score)


def rejected(text):
    stages = [StageResult(name=name, passed=name == "intake", reason=text, seconds=0) for name in ("intake", "seal")]
    return Verdict(name=text, bed=text, outcome="rejected", stopped_at="seal", reason=text, log=text, stages=stages)


def printed(verdict, as_json=False, encoding="utf-8"):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as out, pytest.raises(Exit) as ended:
        conclude(verdict, as_json)
    return ended.value.exit_code, out.buffer.getvalue().decode(encoding)


def words(verdict):
    return " ".join(printed(verdict)[1].split())


@pytest.mark.parametrize(
    ("outcome", "status"), [("accepted", 0), ("admissible", 0), (None, 0), ("rejected", 1), ("error", 3)]
)
@pytest.mark.parametrize("as_json", [False, True])
def test_the_exit_status_tells_the_outcome(outcome, status, as_json):
    assert printed(scored(outcome), as_json)[0] == status


def test_the_score_stands_between_floor_and_ceiling_with_its_interval():
    assert re.search(r"floor 0.3220 .* 0.3810 95% interval 0.3790 to 0.3830.* ceiling 0.3835 .* 96%", words(scored()))


@pytest.mark.parametrize(("regret", "judgement"), [(0.70, "Worse than"), (0.50, "Better than"), (0.592, "the same as")])
def test_regret_is_judged_against_the_floors(regret, judgement):
    assert re.search(f"floor 0.5900 this ranker {regret:.4f} .*{judgement} the floor's", words(scored(regret=regret)))


@pytest.mark.parametrize(
    ("unit", "text"), [(1, "+0.0590 95% interval +0.0570"), (1e-6, "+5.9e-08 95% interval +5.7e-08")]
)
def test_the_gain_comes_before_the_score_and_is_legible_in_any_unit(unit, text):
    shown = words(scored(gain={"value": 0.059 * unit, "low": 0.057 * unit, "high": 0.061 * unit}))
    assert shown.index(text) < shown.index("0.3810")


def test_what_the_ladder_withholds_is_left_out():
    shown = words(scored(seeds=[], regret=None, resolution=0.005))
    assert "rounded to 0.005" in shown
    assert "Regret" not in shown


def test_a_bed_with_no_gap_shows_no_closure():
    assert "no gap to close" in words(scored(closure=None))


@pytest.mark.parametrize(("closure", "filled"), [(-3.0, 0), (0.5, 15), (1.04, 30)])
def test_the_gauge_keeps_its_length_at_any_closure(closure, filled):
    assert f"{closure:.0%} {'█' * filled}{'░' * (30 - filled)} of" in words(scored(closure=closure))


def test_a_long_log_shows_its_end_and_says_so():
    shown = words(scored().model_copy(update={"log": "".join(f"line {n}.\n" for n in range(1000))}))
    assert "line 999." in shown
    assert "line 979." not in shown
    assert "of 1,000 lines" in shown


def test_markup_and_control_characters_are_shown_as_text(monkeypatch):
    monkeypatch.setenv("COLUMNS", "110")
    assert words(rejected(HOSTILE)).count(SPELLED_OUT) == 5


def test_notes_and_progress_are_text_too_and_stay_off_stdout(capsys):
    note(HOSTILE)
    with progress(HOSTILE):
        pass
    assert capsys.readouterr() == ("", f"{SPELLED_OUT}\n{SPELLED_OUT} ...\n")


def test_a_long_step_gets_a_bar_on_a_terminal_and_only_a_few_lines_elsewhere(capsys, monkeypatch):
    def shown():
        with progress("starting") as report:
            for percent in range(0, 100, 5):
                report(f"labelling: {percent}%")
        return capsys.readouterr().err

    assert re.findall(r"(\d+)%", shown()) == ["0", "25", "50", "75"]
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert re.search("labelling.*━{28}.*95%", shown())


def test_users_text_cannot_forge_the_outcome_line():
    _, shown = printed(rejected("x\nACCEPTED  It passed every stage."))
    assert not re.search("^ACCEPTED", shown, re.MULTILINE)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(st.characters(max_codepoint=0x2100) | st.sampled_from("[]/\\\x1b\n")), st.booleans())
def test_no_text_puts_a_control_character_on_the_terminal(text, as_json):
    _, shown = printed(rejected(text), as_json)
    assert {char for char in shown if unicodedata.category(char) == "Cc"} == {"\n"}
    if as_json:
        assert json.loads(shown)["name"] == text


def test_on_a_colour_terminal_the_only_escapes_are_our_colours(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    _, shown = printed(rejected(HOSTILE))
    assert "\x1b[" in shown
    assert "\x1b" not in re.sub(r"\x1b\[[0-9;]*m", "", shown)


def test_a_terminal_that_knows_only_ascii_still_gets_the_verdict():
    status, shown = printed(scored().model_copy(update={"name": "σ-net"}), encoding="ascii")
    assert status == 0
    assert r"\u03c3-net" in shown
    assert "####" in shown


def test_a_narrow_terminal_loses_no_figure(monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    _, shown = printed(scored())
    assert max(map(len, shown.splitlines())) <= 50
    assert all(figure in shown for figure in ("0.3220", "0.3810", "0.3835", "96%", "0.700"))


def test_a_reader_that_leaves_early_does_not_change_the_exit_status():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as closed_pipe, redirect_stdout(closed_pipe), pytest.raises(Exit) as ended:
        conclude(scored(), as_json=False)
    assert ended.value.exit_code == 0
