"""Sweeps: their measures, and their checkpoints."""

import shutil
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import DATA

import robic
from robic import scenarios


def mean_of(rng, effect):
    return scenarios.Sample(None, effect + rng.normal(size=16), truth=[effect])


def z_test(X, y):
    return [y.mean()], [0.25]


def test_a_power_curve_is_the_known_one():
    grid = robic.sweep(
        mean_of, None, z_test, over={"effect": [0, 0.5]}, measures="all", replicates=600
    )
    table = grid.table_of("rejection")
    assert (grid.over, grid.level, table["effect"], table["truth"]) == (
        ["effect"],
        0.95,
        [0, 0.5],
        [0, 0.5],
    )
    power = stats.norm.sf(1.96, [0, 2]) + stats.norm.cdf(-1.96, [0, 2])
    assert (abs(table["rejection"] - power) < 3 * np.array(table["rejection_mcse"])).all()


def test_an_interrupted_sweep_loads_and_resumes(tmp_path):
    calls = []

    def generator(rng, effect):
        calls.append(effect)
        if effect == 1 and calls.count(1) == 15:
            raise KeyboardInterrupt
        return mean_of(rng, effect)

    def run(**options):
        options = {"measures": "all", "replicates": 50, "n_jobs": 1, "chunk_size": 10} | options
        return robic.sweep(generator, None, z_test, over={"effect": [0, 1, 2]}, **options)

    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path)
    assert [study.replicates for study in robic.load_sweep(tmp_path).studies] == [50, 10]
    before = calls.count(0)
    resumed = run(checkpoint=tmp_path)
    assert calls.count(0) <= before + 2  # replicate 0 alone, to check it
    loaded = robic.load_sweep(tmp_path)
    assert resumed.coefficients() == loaded.coefficients() == run().coefficients()

    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ValueError, match="different settings"):
        run(checkpoint=tmp_path, rng=1)
    assert files == {path: path.read_bytes() for path in tmp_path.iterdir()}
    robic.sweep(scenarios.clean(), over={"n": [20]}, replicates=1, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="over different settings"):
        robic.load_sweep(tmp_path)
    with pytest.raises(FileNotFoundError):
        robic.load_sweep(tmp_path / "nothing")


def test_functions_of_one_name_get_a_file_each(tmp_path):
    over = {
        "noise_law": [
            lambda rng, shape: rng.normal(size=shape),
            lambda rng, shape: rng.random(shape),
        ]
    }
    options = {"rules": robic.AIC(), "over": over, "replicates": 3}
    saved = robic.sweep(scenarios.clean(), checkpoint=tmp_path, **options)
    assert saved.summary()["pmse"] == robic.sweep(scenarios.clean(), **options).summary()["pmse"]


def test_files_that_name_no_cell_open_and_extend(tmp_path):
    def median(X, y):
        return [np.median(y), 0, 0, 0, 0, 0, 0]

    def run(replicates, **options):
        rules, over = {"BIC": robic.BIC(), "median": median}, {"n": [40, 60]}
        return robic.sweep(
            scenarios.subsets(),
            robic.stepwise(),
            rules,
            over=over,
            replicates=replicates,
            **options,
        ).summary()["pmse"]

    median.__qualname__ = "median"
    shutil.copytree(DATA / "sweep-v2", tmp_path, dirs_exist_ok=True)
    stored = [4.649020712418357, 4.161209652678311, 3.8608432507323984, 4.070252072772824]
    loaded = robic.load_sweep(tmp_path)
    assert loaded.cells == [{"n": 40}, {"n": 60}]
    assert loaded.summary()["pmse"] == run(10, checkpoint=tmp_path)
    assert loaded.summary()["pmse"] == pytest.approx(stored, rel=1e-14)
    assert_allclose(run(15, checkpoint=tmp_path), run(15))
    assert [study.replicates for study in robic.load_sweep(tmp_path).studies] == [15, 15]


def test_scenarios_and_beta_can_vary(tmp_path):
    both = {"clean": scenarios.subsets(contamination=0), "mean": partial(mean_of, effect=1)}
    options = {"over": {"beta": [0, 0.5]}, "measures": "coefficients", "replicates": 2}
    grid = robic.sweep(both, checkpoint=tmp_path, **options)
    table = grid.summary()
    assert table["scenario"] == ["clean", "clean", "mean", "mean"] and table["beta"] == [0, 0.5] * 2
    for cell, study in zip(grid.cells, grid.studies, strict=True):
        expected = robic.fit(*study.data(1), beta=cell["beta"]).coef
        assert_allclose(study.coef["fit"][1], expected, atol=1e-6)
    assert robic.load_sweep(tmp_path).summary() == table
    with pytest.raises(ValueError, match="leave out rules"):
        robic.sweep(both, None, robic.AIC(), **options)
    own = robic.sweep(lambda rng, beta: mean_of(rng, beta), None, z_test, **options)
    assert own.coefficients()["truth"] == [0, 0.5]


def test_a_setting_without_values_is_refused():
    with pytest.raises(ValueError, match="at least one value"):
        robic.sweep(scenarios.clean(), over={"n": [20], "noise": []})
