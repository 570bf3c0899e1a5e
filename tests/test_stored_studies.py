"""Checkpoints that earlier releases wrote open whole, and resume."""

import json
import shutil

import pytest
from stored_studies import OLD_SWEEPS, SAVED, STUDIES
from support import DATA

import robic

TABLES = json.loads((DATA / "studies-v2" / "tables.json").read_text())


@pytest.mark.parametrize("name", STUDIES)
def test_each_kind_of_study_opens_with_the_tables_that_it_had(name):
    load = robic.load_sweep if name == "sweep" else robic.load_study
    loaded = load(DATA / "studies-v2" / name)
    for method, columns in TABLES[name].items():
        rows = json.loads(getattr(loaded, method)().to_json())
        for column, expected in columns.items():
            assert [row[column] for row in rows] == pytest.approx(expected)


@pytest.mark.parametrize("name", STUDIES)
def test_each_kind_of_study_resumes(name, tmp_path):
    path = shutil.copytree(DATA / "studies-v2", tmp_path / "copy") / name
    resumed, fresh = (STUDIES[name](replicates=SAVED + 2, checkpoint=file) for file in (path, None))
    for column in "pmse", "scale", "failures":
        expected = pytest.approx(fresh.summary()[column], rel=1e-5, nan_ok=True)
        assert resumed.summary()[column] == expected
    assert resumed.model_shares() == fresh.model_shares()


def test_a_sweep_that_names_no_cells_has_the_settings_that_differ(tmp_path):
    shutil.copytree(DATA / "sweeps-v1" / "scenario", tmp_path, dirs_exist_ok=True)
    run, table = OLD_SWEEPS["scenario"], robic.load_sweep(tmp_path).summary()
    assert table["pmse"] == pytest.approx([0.043111335, 0.043122993, 0.044587662, 0.044751844])
    assert table == run(replicates=SAVED, checkpoint=tmp_path).summary()

    over = {"contamination": [0.1, 0.05], "divergence": ["dpd"]}
    run(replicates=SAVED + 1, checkpoint=tmp_path, over=over, dispersion=False)
    mixed = robic.load_sweep(tmp_path)
    assert [tuple(cell.values()) for cell in mixed.cells] == [
        (0, "dpd"), (0, "gamma"), (0.05, "dpd"), (0.1, "dpd"), (0.1, "gamma"),
    ]  # fmt: skip
    assert [study.replicates - SAVED for study in mixed.studies] == [0, 0, 1, 1, 0]


def test_where_a_generators_keywords_are_lost_the_cells_are_the_files(tmp_path):
    shutil.copytree(DATA / "sweeps-v1" / "generator", tmp_path, dirs_exist_ok=True)
    table = robic.load_sweep(tmp_path).summary()
    assert table["file"] == sorted(path.name for path in tmp_path.iterdir())
    assert table["pmse"] == pytest.approx([0.092865208, 0.023216302])
    resumed = OLD_SWEEPS["generator"](replicates=SAVED + 1, checkpoint=tmp_path)
    assert resumed.studies[0].pmse["AIC"][:SAVED].mean() == pytest.approx(0.023216302)
