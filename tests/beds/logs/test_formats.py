"""The same episodes, kept in every way that `read_log` takes."""

import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import torch
from sklearn.datasets import dump_svmlight_file

from beds.logs.bed_file import decode
from beds.logs.build import make_bed
from beds.logs.reading import files
from daedalus import BadLog, UsageError, diagnose, evaluate, read_log

N, K = 120, 6


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(N, K, 3)) * 64).round().astype(np.float32) / 64  # exact in bfloat16 and in text
    relevance = (features[..., 0] + rng.normal(size=(N, K))).round().clip(0, 4)
    mask = np.arange(K) < rng.integers(3, K + 1, (N, 1))
    return {"features": features.clip(-3, 3) * mask[..., None], "relevance": relevance * mask, "mask": mask}


def rows(arrays):
    mask = arrays["mask"]
    return {"episode": mask.nonzero()[0], **{name: arrays[name][mask] for name in ("features", "relevance")}}


def frame(arrays):
    flat = rows(arrays)
    return pd.DataFrame(flat["features"], columns=list("abc")).assign(
        episode=flat["episode"], relevance=flat["relevance"]
    )


def records(arrays, kind=np.asarray):
    return [
        {name: kind(arrays[name][at, real]) for name in ("features", "relevance")}
        for at, real in enumerate(arrays["mask"])
    ]


def hdf5(file, named):
    with pytest.importorskip("h5py").File(file, "w") as stored:
        for name, array in named.items():
            stored[name] = array


def svmlight(file, arrays, has_qid):
    flat = rows(arrays)
    with gzip.open(file, "wb") as stream:
        qid = flat["episode"] if has_qid else None
        dump_svmlight_file(flat["features"], flat["relevance"], stream, zero_based=False, query_id=qid)
    np.savetxt(f"{file}.query", arrays["mask"].sum(1), "%d")


FORMS = {
    "npz": lambda file, arrays: np.savez(file, **arrays),
    "npz of rows": lambda file, arrays: np.savez(file, **rows(arrays)),
    "safetensors": lambda file, arrays: safetensors.numpy.save_file(arrays, file),
    "torch": lambda file, arrays: torch.save({name: torch.tensor(each) for name, each in arrays.items()}, file),
    "torch, ragged": lambda file, arrays: torch.save(records(arrays, torch.tensor), file),
    "hdf5": lambda file, arrays: hdf5(file, {f"log/{name}": each for name, each in arrays.items()}),
    "hdf5, a group an episode": lambda file, arrays: hdf5(
        file, {f"ep{at}/{name}": each for at, one in enumerate(records(arrays)) for name, each in one.items()}
    ),
    "parquet": lambda file, arrays: frame(arrays).to_parquet(file),
    "parquet, vectors": lambda file, arrays: pq.write_table(
        pa.table({name: each.tolist() for name, each in rows(arrays).items()}), file
    ),
    "parquet, a row an episode": lambda file, arrays: pq.write_table(
        pa.Table.from_pylist(records(arrays, np.ndarray.tolist)), file
    ),
    "csv": lambda file, arrays: frame(arrays).to_csv(file),
    "csv, european": lambda file, arrays: frame(arrays).to_csv(file, sep=";", decimal=",", encoding="utf-8-sig"),
    "svmlight": lambda file, arrays: svmlight(file, arrays, has_qid=True),
    "svmlight, sizes beside": lambda file, arrays: svmlight(file, arrays, has_qid=False),
    "frame": lambda file, arrays: frame(arrays).assign(episode=lambda f: "e" + f.episode.astype(str), note="fine"),
    "frame, interleaved": lambda file, arrays: frame(arrays).iloc[arrays["mask"].nonzero()[1].argsort(stable=True)],
    "bfloat16 with gradients": lambda file, arrays: (
        arrays | {"features": torch.tensor(arrays["features"]).bfloat16().requires_grad_()}
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_split_and_figures(form, arrays, tmp_path):
    source = FORMS[form](file := tmp_path / "log.npz", arrays)
    log, plain = read_log(file if source is None else source), read_log(arrays)
    np.testing.assert_array_equal(log.features, plain.features)
    np.testing.assert_array_equal(log.test.rows, plain.test.rows)
    assert evaluate(log.test, lambda x: x[..., 0]) == evaluate(plain.test, lambda x: x[..., 0])
    assert log.label == "relevance"


def test_the_split_and_the_features_are_those_of_a_bed(endpoints):
    arrays = endpoints() | {"group": np.arange(400) // 4}
    log, stored = read_log(arrays), decode(make_bed("mine", arrays).content)
    for side, name in ((log.train, "training"), (log.test, "exam")):
        order = np.arange(len(side))[:, None], side.base_scores.argsort(1)
        np.testing.assert_array_equal(side.with_base().features[order], stored[f"{name}.features"])
        np.testing.assert_array_equal(side.features[order], stored[f"{name}.features"][..., :-2])
        np.testing.assert_array_equal(side.values[order], stored[f"{name}.expected"])


def test_columns_are_named_and_reported(arrays):
    table = frame(arrays).rename(columns={"relevance": "miss"}).assign(run=lambda f: f.episode // 4, colour="red")
    table = table.assign(step=table.pop("episode") % 4, success=1)
    log = read_log(table, episode=["run", "step"], cost="miss", base_scores="c", group="run")
    assert (log.feature_names, len(log), log.group.max()) == (("a", "b"), N, 29)
    np.testing.assert_array_equal(log.values, -arrays["relevance"])
    assert "`cost`: 'miss'" in str(log)
    assert "Not used: 'colour', 'success'" in str(log)
    with pytest.raises(BadLog, match="'run' changes within an episode"):
        read_log(table, episode="step", cost="miss", group="run")


def test_diagnose_takes_columns_or_a_log_that_has_been_read(arrays):
    table = frame(arrays).rename(columns={"relevance": "stars"})
    found = diagnose(table, reward="stars")
    assert "`reward`: 'stars'" in found.notes[0]
    log = read_log(table, reward="stars")
    assert found == diagnose(log)
    assert "gain in reward" in str(found)
    assert found.recommendation in " ".join(str(found).split())
    with pytest.raises(UsageError, match="read already"):
        diagnose(log, base_scores="a")


def test_a_score_for_each_row_is_not_matched_to_rows_that_were_regrouped(arrays):
    table = frame(arrays)
    in_order = evaluate(table, table.a)
    table = table.iloc[arrays["mask"].nonzero()[1].argsort(stable=True)]
    with pytest.raises(UsageError, match="interleaved"):
        evaluate(table, table.a)
    assert evaluate(read_log(table, scores="a"), "a") == in_order


def test_episode_names_that_look_alike_are_one_episode():
    names = ["café 1", "café\N{NO-BREAK SPACE}1", "cafe\N{COMBINING ACUTE ACCENT} 1", "b", "b"]
    assert read_log({"episode": np.array(names), "cost": np.arange(5.0)}).mask.sum(1).tolist() == [3, 2]


def test_a_trajectory_ends_at_its_last_step(endpoints):
    arrays = endpoints(60)
    whole = {name: np.stack([0 * arrays[name], arrays[name]], 2) for name in ("predicted", "realised")}
    np.testing.assert_array_equal(read_log(arrays | whole).values, read_log(arrays).values)


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda f: f.drop(columns="episode"), "no `episode` among"),
        (lambda f: f.drop(columns="relevance"), "no label among"),
        (lambda f: f.assign(b=f.b.where(f.index != 4)), "'b' is empty or NaN in row 5"),
        (lambda f: f.assign(b=f.b.astype(str).where(f.index != 4, "1,234")), "'b' holds '1,234' in row 5"),
        (lambda f: f.assign(episode=f.episode.where(f.index != 4)), "'episode' is empty in row 5"),
        (lambda f: f.assign(relevance=f.relevance.where(~f.episode.duplicated())), "daedalus improve"),
        (lambda f: f.drop_duplicates("episode"), "daedalus improve"),
        (lambda f: f.assign(groups=1), "none called `group`"),
        (lambda f: f.rename(columns={"a": "b"}), "Two columns are called 'b'"),
        (lambda f: f.iloc[:0], "no rows"),
        (lambda f: f.iloc[[0] * 16_385], "at most 16,384"),
    ],
)
def test_a_wrong_table_is_refused_with_its_cause(change, says, arrays, tmp_path):
    change(frame(arrays)).to_csv(tmp_path / "log.csv")
    with pytest.raises(BadLog, match=says):
        read_log(tmp_path / "log.csv")


@pytest.mark.parametrize("cost", [np.ones(N), np.where(np.arange(K) == 0, np.ones((N, K)), np.nan)])
def test_a_log_of_executed_plans_is_pointed_to_improve(cost, arrays):
    with pytest.raises(BadLog, match="daedalus improve"):
        read_log({"features": arrays["features"], "cost": cost})


def test_a_torch_file_runs_no_code(tmp_path):
    class Planted:
        def __reduce__(self):
            return open, (str(tmp_path / "canary"), "w")

    torch.save({"features": Planted()}, tmp_path / "log.pt")
    with pytest.raises(BadLog, match="pickled objects"):
        read_log(tmp_path / "log.pt")
    assert not (tmp_path / "canary").exists()


@pytest.mark.parametrize("form", ["torch", "hdf5", "parquet", "csv", "svmlight"])
def test_a_file_over_the_limit_is_refused(form, arrays, tmp_path, monkeypatch):
    FORMS[form](tmp_path / "log", arrays)
    monkeypatch.setattr(files, "MAX_BYTES", 5000)
    with pytest.raises(BadLog, match="the limit is"):
        read_log(tmp_path / "log")


def test_memory_follows_the_real_rows():
    rng, sizes = np.random.default_rng(0), np.append(16_384, np.full(999, 10))
    features, episode = rng.normal(size=(sizes.sum(), 16)).astype(np.float32), np.repeat(np.arange(1000), sizes)
    cost = features[:, 0] + rng.normal(size=len(episode))
    source = {"episode": episode, "features": features, "cost": cost}
    evaluate(read_log({name: each[-500:] for name, each in source.items()}), lambda x: x[..., 0])  # loads the libraries
    tracemalloc.start()
    log = read_log(source)
    report = evaluate(log, {"function": lambda x: -x[..., 0], "rows": -features[:, 0]})
    assert len(log.train) + len(log.test) == 1000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * features.nbytes  # padded, the features alone would take 620 times their size
    picks = pd.Series(features[:, 0]).groupby(episode).idxmin()
    assert report.rankers["rows"].score.value == pytest.approx(cost[picks].mean())
    assert report.rankers["function"] == report.rankers["rows"]


def test_the_sides_of_a_log_copy_no_features(endpoints):
    log = read_log({"features": np.random.default_rng(0).random((4000, 8, 500), np.float32)} | endpoints(4000, 8))
    tracemalloc.start()
    train, test = log.train, log.test
    assert tracemalloc.get_traced_memory()[1] < 1000
    evaluate(train, lambda x, mask: x[..., 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * log.features.nbytes
    np.testing.assert_array_equal(test[5:9].features, log.features[test.rows[5:9]])
    np.testing.assert_array_equal(log.with_base().test.features[..., :-2], test.features)


def test_a_point_among_decimal_commas_is_not_guessed_at(tmp_path):
    (file := tmp_path / "log.csv").write_text("episode;load;cost\n1;2.634;0,5\n1;950;1,5\n2;1.200;0,5\n2;3;2\n")
    with pytest.raises(BadLog, match=r"2\.634, whose point may separate thousands"):
        read_log(file)


def test_among_decimal_commas_only_the_odd_cell_is_blamed(tmp_path):
    (file := tmp_path / "log.csv").write_text("episode;cost\n1;0,5\n1;-1,5e-1\n2;1 200,5\n2;2\n")
    with pytest.raises(BadLog, match="'1 200,5' in row 3"):
        read_log(file)
    file.write_text(file.read_text().replace("1 200,5", "none") + "2;3,25\n")
    np.testing.assert_allclose(-read_log(file).values, [[0.5, -0.15], [2, 3.25]], rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "columns"),
    [
        (lambda f: f.assign(note="fine", blank=np.nan, flag=f.a > 0, count=f.index), {}),
        (lambda f: f.sample(frac=1, random_state=0), {}),
        (lambda f: f.assign(relevance=f.relevance.where(f.index != 4), b=f.b.where(f.index != 4)), {}),
        (lambda f: f, {"features": ["c", "episode", "a"], "episode": "episode"}),
        (lambda f: f.assign(c=f.c.astype(float) + 1e9), {"features": "?", "base_scores": "c"}),
        (lambda f: f.assign(v=f[["a", "b"]].to_numpy().tolist()), {"features": ["c", "v"]}),
        (lambda f: f, {"features": "b"}),
    ],
)
def test_parquet_that_is_read_in_batches_gives_what_its_frame_does(change, columns, arrays, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BATCH_NUMBERS", 1)
    table = pd.concat([frame(arrays).assign(episode=lambda f, at=at: f.episode + at * N) for at in range(3)])
    table = change(table.reset_index(drop=True)).reset_index(drop=True)
    table.to_parquet(tmp_path / "log", row_group_size=700)
    ours, theirs = (read_log(source, **columns) for source in (tmp_path / "log", table))
    assert (ours.feature_names, ours.notes) == (theirs.feature_names, theirs.notes)
    for name in ("features", "values", "base_scores"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))


def test_a_gap_in_a_parquet_file_is_named(arrays, tmp_path):
    frame(arrays).assign(b=lambda f: f.b.where(f.index != 4)).to_parquet(tmp_path / "log")
    with pytest.raises(BadLog, match="'b' is empty or NaN in row 5"):
        read_log(tmp_path / "log")


@pytest.mark.parametrize("form", ["parquet", "frame", "arrays"])
def test_endpoints_may_have_a_column_for_each_coordinate(form, endpoints, tmp_path):
    whole = endpoints(60)
    source = {f"{name}_{at}": each[..., at] for name, each in whole.items() for at in range(each.shape[-1])}
    if form != "arrays":
        episode = np.indices(whole["predicted"].shape[:2])[0].ravel()
        source = pd.DataFrame({name: each.ravel() if each.ndim > 1 else each[episode] for name, each in source.items()})
        source["episode"] = episode
    if form == "parquet":
        source.to_parquet(source := tmp_path / "log")
    log = read_log(source, predicted="predicted_?", realised="realised_?", goal="goal_?")
    np.testing.assert_array_equal(log.values, read_log(whole).values)
    np.testing.assert_array_equal(log.features, read_log(whole).features)
