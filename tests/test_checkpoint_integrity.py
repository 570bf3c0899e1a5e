"""Damage, unlike replicates, shared use, and the formats of checkpoints."""

import dataclasses
import json
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import DATA
from test_simulation import assert_same, run

import robic
from robic import scenarios
from robic.studies import job, settings
from robic.studies.checkpoints import encoding
from robic.studies.checkpoints.differences import differences
from robic.studies.checkpoints.file import Checkpoint, open_checkpoint
from robic.studies.data import source
from robic.studies.records import UNRECORDED


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.robic"


def query(path, statement):
    with closing(sqlite3.connect(path, timeout=0)) as database, database:
        return database.execute(statement).fetchall()


def contents(path):
    study = robic.load_study(path)
    return study.settings, study._tally.kept["records"].tobytes()


def test_no_flipped_bit_zeroed_page_or_lost_tail_changes_a_result(path):
    run(100, checkpoint=path, chunk_size=20)
    whole, expected, rng = path.read_bytes(), contents(path), np.random.default_rng(0)
    used = np.flatnonzero(np.frombuffer(whole, np.uint8))
    copies = [
        whole[:at] + bytes([whole[at] ^ 1 << rng.integers(8)]) + whole[at + 1 :]
        for at in [*range(120), *rng.choice(used, 500)]
    ]
    for at in range(0, len(whole), 4096):
        copies += [whole[:at] + bytes(4096) + whole[at + 4096 :], whole[: at or 50]]
    for damaged in copies:
        path.write_bytes(damaged)
        try:
            found = contents(path)
        except ValueError as error:
            assert str(path) in str(error)
        else:
            assert found == expected


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM chunks WHERE first = 20", "DELETE FROM chunks WHERE first = 10",
        "DELETE FROM progress", "UPDATE progress SET replicates = 20",
        "UPDATE settings SET json = replace(json, '0.04', '0.05')",
    ],
)  # fmt: skip
def test_lost_or_changed_rows_are_damage(path, statement):
    run(30, checkpoint=path, chunk_size=10)
    query(path, statement)
    for opening in (robic.load_study, lambda file: run(40, checkpoint=file)):
        with pytest.raises(ValueError, match="damaged"):
            opening(path)


@pytest.mark.parametrize("part", range(4))
def test_the_last_number_of_later_replicates_is_fingerprinted(path, part):
    def generator(change, rng):
        sample = rng.normal(size=(4, 1500))
        if rng.bit_generator.seed_seq.spawn_key[0] > 50:
            sample[part, -1] *= 1 + change
        return tuple(sample)

    rules = {"zero": lambda X, y: [0]}
    run(60, partial(generator, 0), rules, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"data of replicate 5\d differs"):
        run(70, partial(generator, 1e-5), rules, checkpoint=path)
    assert path.read_bytes() == before
    assert run(70, partial(generator, 1e-15), rules, checkpoint=path).replicates == 70


def test_another_stream_opens_a_study_but_does_not_extend_it(path, monkeypatch):
    study = run(40, checkpoint=path)
    monkeypatch.setattr(source.Source, "_stream", lambda self, block: np.random.default_rng(block))
    assert_same(run(40, checkpoint=path), study)
    with pytest.raises(ValueError, match="does not reproduce"):
        run(41, checkpoint=path)


@pytest.mark.parametrize(
    ("factor", "changed", "refused"),
    [
        (1 + 1e-7, range(64), False), (2, [0], False),
        (1.001, range(64), True), (2, range(40, 64), True),
    ],
)  # fmt: skip
def test_rounding_and_a_tie_pass_and_another_estimator_does_not(
    path, monkeypatch, factor, changed, refused
):
    study, original = run(64, checkpoint=path), job.Job.__call__

    def other_estimator(self, span):
        chunk, errors = original(self, span)
        chunk.records["scale"][np.isin(span, changed)] *= factor
        return chunk, errors

    monkeypatch.setattr(job.Job, "__call__", other_estimator)
    assert_same(run(64, checkpoint=path), study)
    if refused:
        with pytest.raises(ValueError, match=r"rule\.GIC\.scale is"):
            run(65, checkpoint=path)
    else:
        assert run(65, checkpoint=path).replicates == 65


def test_a_reader_holds_no_lock_between_chunks(path):
    run(30, checkpoint=path, chunk_size=10)
    with open_checkpoint(path) as store:
        for _ in store.read(0, store.saved()):
            query(path, "BEGIN EXCLUSIVE")


@pytest.mark.parametrize("old_file", [False, True])
def test_simultaneous_starts_all_finish(path, old_file):
    if old_file:
        shutil.copy(DATA / "checkpoint-v1.robic", path)
    together = threading.Barrier(3)

    def start(chunk_size):
        together.wait()
        return run(100, checkpoint=path, chunk_size=chunk_size, n_jobs=1)

    with ThreadPoolExecutor(3) as pool:
        studies = list(pool.map(start, [7, 16, 30]))
    for study in [*studies, robic.load_study(path)]:
        assert_allclose(study.pmse["IC_B"], run(100).pmse["IC_B"], rtol=1e-6)


def test_a_large_chunk_is_stored_in_small_rows(path, monkeypatch):
    monkeypatch.setattr("robic.studies.checkpoints.file.ROW_BYTES", 1000)
    study = run(100, checkpoint=path, chunk_size=100)
    assert query(path, "SELECT max(length(records)) <= 1000 FROM chunks") == [(1,)]
    assert_same(robic.load_study(path), study)


def test_fields_are_read_by_name_and_statuses_by_label():
    names = ["coverage", "status", "model_index", "beta", "scale", "pmse"]
    fields = [{"name": name, "dtype": ">i4", "shape": [1]} for name in names]
    fields[1]["labels"] = ["error", "converged"]
    chunk = encoding.decode(json.dumps(fields), np.arange(6, dtype=">i4").tobytes())
    assert chunk.records.tolist() == [[(5, 4, 3, 2, 0, UNRECORDED)]]


def test_options_and_fields_that_a_file_lacks_have_their_old_values():
    saved, rule = {"rule": {"type": "ICB", "B": 1.0}}, settings.describe(robic.ICB())
    assert not list(differences(saved, {"rule": rule, "dispersion": False, "new": None}))
    assert list(differences(saved, {"rule": rule, "dispersion": "auto"})) == [
        "dispersion is 'auto' here but False there"
    ]


SHARED = "n contamination outliers noise noise_law family trials test truth"
STORED_NAMES = {
    "ICB": "B betas penalty", "GIC": "betas", "AICR": "beta", "TIC": "", "AIC": "", "BIC": "",
    "ConsistentICB": "B betas surcharge", "Averaged": "criterion", "HScore": "betas",
    "WarwickJones": "betas", "FixedBeta": "betas", "Polynomials": "degrees", "Nested": "",
    "Listed": "models", "Subsets": "max_size keep groups",
    "Stepwise": "max_size keep groups direction", "Polynomial": SHARED,
    "Linear": f"{SHARED} correlation", "Shift": "size", "Spread": "sd", "Cluster": "y sd",
    "Leverage": "x y x_sd sd", "Sparse": "max_size keep groups", "ExtendedICB": "B betas surcharge",
}  # fmt: skip


@pytest.mark.parametrize("name", STORED_NAMES)
def test_the_names_that_files_hold_still_exist(name):
    fields = {
        field.name for field in dataclasses.fields(settings.STORED_CLASSES[name]) if field.init
    }
    assert fields >= set(STORED_NAMES[name].split())


def test_migration_is_whole_or_not_at_all(path, monkeypatch):
    shutil.copy(DATA / "checkpoint-v1.robic", path)
    before, old, original = path.read_bytes(), robic.load_study(path), Checkpoint._insert

    def interrupted(self, first, chunk):
        if first:
            raise KeyboardInterrupt
        original(self, first, chunk)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "_insert", interrupted)
        run(30, checkpoint=path)
    assert path.read_bytes() == before
    for replicates in (30, 40):
        run(replicates, checkpoint=path)
    assert query(path, "PRAGMA user_version") == [(2,)]
    assert_array_equal(
        robic.load_study(path)._tally.kept["records"][:20], old._tally.kept["records"]
    )


@pytest.mark.parametrize("version", [1, 2])
def test_both_formats_open_read_only(monkeypatch, version):
    connect, file = sqlite3.connect, DATA / f"checkpoint-v{version}.robic"
    # Permissions do not bind root, so SQLite is told instead.
    monkeypatch.setattr(
        sqlite3, "connect", lambda f, *a, **k: connect(f"{f.as_uri()}?mode=ro", *a, uri=True, **k)
    )
    for study in (robic.load_study(file), run(20, checkpoint=file)):
        assert_allclose(study.summary()["pmse"], [0.0946322218, 0.0429217487], rtol=1e-7)
        assert_array_equal(study.data(3)[1], run(1, scenarios.shift()).data(3)[1])
    with pytest.raises(OSError, match="cannot be read or written"):
        run(21, checkpoint=file)


def test_format_version_2_extends(path):
    shutil.copy(DATA / "checkpoint-v2.robic", path)
    assert_allclose(run(30, checkpoint=path).pmse["IC_B"], run(30).pmse["IC_B"], rtol=1e-6)
