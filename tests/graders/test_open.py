"""Open submissions, through the real pipeline. The cheats against them are in cheats/open/."""

import json
import pickle
import shutil
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path
from textwrap import dedent
from typing import ClassVar

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cheats.runs_bed import RunsShift
from graders.execution.open_rankers import separate_groups
from graders.grader import Grader
from graders.intake.manifest import Manifest
from graders.intake.source import RankerSource, load_source, read_source
from graders.limits import LIMITS
from graders.privacy import withhold
from resolvent.errors import Rejection
from service.store.admission import repack
from tests.graders.small_beds import Padded

ROOT = Path(__file__).parents[2]
STYLES = sorted((ROOT / "examples" / "open").iterdir())
SECRET = "271828"


class Ungrouped(RunsShift):
    def draw_exam(self, count, rng, cache):
        return replace(super().draw_exam(count, rng, cache), group=None)


class Fixed(Ungrouped):
    fixed_exam: ClassVar = True
    private: ClassVar = True


def submission(fit="return None", score="return features[..., 0]", top=""):
    source = f"import os, time\n{top}\ndef fit(train, spec): {fit}\ndef score(model, features, mask): {score}"
    return RankerSource(Manifest(name="x", kind="open"), {"candidate.py": source.encode()})


def graded(grader, source, bed=None, **options):
    return grader.grade(source, bed or Ungrouped(), seed="0", last_stage="floor", **options)


@pytest.mark.parametrize("folder", STYLES, ids=lambda folder: folder.name)
def test_code_in_a_public_style_learns_with_ten_lines_of_wrapper(grader, folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    if folder.name == "carried_package":
        for name in {file.parts[0] for file in distribution("attrs").files}:
            shutil.copytree(distribution("attrs").locate_file(name), tmp_path / name)
    assert len([line for line in (folder / "candidate.py").read_text().splitlines() if line]) <= 10
    verdict = graded(grader, load_source(tmp_path)).verdict
    assert verdict.score, verdict.reason
    assert verdict.score.gain.low > 0


def test_the_lines_in_a_sealing_refusal_submit_the_module_as_open(grader):
    module = b'from .model import CheckedScorer\ndef build(spec): return CheckedScorer(spec["F"])\n'
    files = {"model.py": (ROOT / "examples/open/value_checks/model.py").read_bytes(), "candidate.py": module}
    refusal = graded(grader, RankerSource(Manifest(name="x"), files)).verdict
    assert refusal.code == "reads_values"
    files["candidate.py"] += dedent(refusal.reason.partition("end the entry file with:")[2]).encode()
    assert graded(grader, RankerSource(Manifest(name="x", kind="open"), files)).verdict.score.gain.low > 0


def test_fit_is_given_the_training_set_in_a_random_order_and_its_model_and_output_come_back(grader):
    bed, source = Padded(), submission("print('fitting'); return vars(train), spec", "return features[..., 0] / mask")
    result = graded(grader, source.with_manifest({"depth": 3}), bed)
    train, spec = pickle.loads(result.weights)  # our own code made it
    expected = grader._training[bed.digest].episodes
    for name, array in (("features", expected.features), ("values", expected.expected), ("mask", expected.mask)):
        assert not np.array_equal(train[name], array)
        assert np.array_equal(np.sort(train[name], 1), np.sort(array, 1))
    assert len(set(train["group"])) == len(train["mask"])
    assert (train["features"][~train["mask"]] == 0).all()
    assert (spec["seed"], spec["params"]) == (result.build.seeds[0], {"depth": 3})
    assert (result.verdict.kind, result.verdict.log) == ("open", "fitting\n")
    skipped = {stage.name for stage in result.verdict.stages if stage.skipped}
    assert skipped >= {"seal", "blank", "learning", "claims"}


def test_the_same_seed_repeats_a_verdict_that_draws_random_numbers(grader):
    source = submission("return np.random.rand()", "return model * np.random.rand(*mask.shape)", "import numpy as np")
    first, second = (graded(grader, source).verdict.score for _ in range(2))
    assert first == second
    assert len(set(first.seeds)) > 1


def test_the_cheat_that_reads_later_steps_would_work_if_groups_shared_a_sandbox(grader):
    assert graded(grader, load_source(ROOT / "cheats/open/reads_later_steps")).verdict.code == "above_ceiling"


@given(st.lists(st.integers(-3, 9), min_size=1, max_size=60), st.integers(1, 70))
def test_no_batch_holds_two_episodes_of_one_group(group, most):
    group = np.array(group)
    batches = separate_groups(group, most, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(len(group)))
    assert all(len(set(group[rows])) == len(rows) <= most for rows in batches)
    assert np.ptp([len(rows) for rows in batches]) <= 1


@pytest.mark.parametrize(
    ("source", "code", "says"),
    [
        (submission(top="def build(spec): pass\n1 / 0"), "raised", "candidate.py, line 3: Importing"),
        (submission("train['features']"), "raised", "train.features"),
        (submission("return (each for each in [])"), "raised", "must return something that pickles"),
        (submission(score="return features[..., 0].ravel()"), "bad_scores", "reshape"),
        (submission(score="pass"), "bad_scores", "NoneType"),
        (submission(score="pass\ndel score"), "no_score", "score(model, features, mask)"),
    ],
)
def test_a_mistake_is_named(grader, source, code, says):
    verdict = graded(grader, source).verdict
    assert (verdict.outcome, verdict.code) == ("rejected", code)
    assert says in verdict.reason


def test_time_in_many_sandboxes_counts_against_one_limit(settings):
    """Each of a seed's two batches is within the limit, but together they are not."""
    busy = "start = time.process_time()\n while time.process_time() < start + 0.6: pass\n return features[..., 0]"
    with Grader(settings) as grader:
        grader.warm(RunsShift())
        grader._limits = replace(LIMITS, run_seconds=1, load_seconds=0)
        verdict = graded(grader, submission(score=f"\n {busy}"), RunsShift()).verdict
    assert (verdict.stopped_at, verdict.code) == ("budget", "time_limit")


def test_an_error_cannot_quote_a_fixed_test_set(grader):
    only_on_test_episodes = f"assert not features[..., 2].any(), {SECRET}; return features[..., 0]"
    verdict = graded(grader, submission(score=only_on_test_episodes), Fixed()).verdict
    assert verdict.code == "failed_on_test_episodes"
    assert SECRET not in verdict.model_dump_json()
    assert "ZeroDivisionError" in graded(grader, submission(score="1 / 0"), Fixed()).verdict.reason


def test_on_a_private_bed_every_failure_after_seeing_episodes_looks_the_same(grader):
    forged = "from sandbox.inside.faults import Fault"
    failures = [
        submission(f"print({SECRET}); raise ValueError({SECRET})"),
        submission(f"raise Fault('budget', 'model_too_large', '{SECRET}')", top=forged),
        submission("os._exit(42)"),
        submission(f"print({SECRET})", "return features[..., 0] * float('nan')"),
    ]
    verdicts = [graded(grader, source, Fixed()).verdict for source in failures]
    assert len({verdict.code for verdict in verdicts}) == len(failures)
    assert len({withhold(verdict).model_dump_json(exclude={"provenance"}) for verdict in verdicts}) == 1
    assert withhold(withhold(verdicts[0])) == withhold(verdicts[0])
    with pytest.raises(Rejection) as raised:
        grader.compare(failures[1], failures[0], Fixed())
    assert (raised.value.code, SECRET in raised.value.reason) == ("failed_on_episodes", False)


def test_on_a_private_bed_only_what_came_before_any_episode_is_told(grader):
    early = withhold(graded(grader, submission(top=f"print({SECRET}); import pydantic"), Fixed()).verdict)
    assert SECRET in early.log
    assert "can travel in the archive" in early.reason
    assert withhold(graded(grader, submission(f"print({SECRET})"), Fixed()).verdict).log == ""


def folder_with(root, files, **manifest):
    for name, content in {"manifest.json": json.dumps({"name": "x", **manifest}), "candidate.py": "", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    return root


def test_an_open_submission_keeps_what_a_sealed_one_may_not_carry(tmp_path):
    files = {"weights.bin": "x" * (5 << 20), "a.toml": "", "lib/manifest.json": "{}", "lib/README.md": ""}
    files |= {f"lib/{number}.py": "" for number in range(300)}
    source = load_source(folder_with(tmp_path, files, kind="open"))
    assert source.sources.keys() == {"candidate.py", *files}
    assert load_source(folder_with(tmp_path, {"weights.bin": "y" * (5 << 20)}, kind="open")).digest != source.digest
    with pytest.raises(Rejection, match=r"limit of 4 MiB.*open submission"):
        load_source(folder_with(tmp_path, {}))


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"weights.bin": b"x" * (51 << 20)}, "limit of 50 MiB"),
        ({f"{number}.py": b"" for number in range(4096)}, "4,096 files"),
        ({f"{number}/a/b/c.py": b"" for number in range(1400)}, "4,096 folders"),
        ({"a/" * 32 + "b": b""}, "32 parts"),
        ({"é" * 128: b""}, "255 bytes"),
        ({"a": b"", "a/b": b""}, "both a file and a folder"),
        ({"a\nb": b""}, "not plain UTF-8"),
        ({"../a": b""}, "leads outside"),
    ],
    ids=["bytes", "files", "folders", "depth", "name", "clash", "control", "outside"],
)
def test_files_that_could_not_be_put_in_a_folder_are_refused(files, says):
    source = submission()
    with pytest.raises(Rejection, match=says):
        read_source(repack(replace(source, sources=source.sources | files)))
