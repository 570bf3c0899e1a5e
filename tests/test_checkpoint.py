import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import DATA
from test_simulation import assert_same, run

import robic
from robic import scenarios

SCRIPT = """
import resource, signal, sys, robic
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
rules = {"GIC": robic.GIC(), "IC_B": robic.ICB()}
robic.simulate(robic.scenarios.shift(), robic.polynomials(range(1, 6)), rules, replicates=10**6,
               checkpoint=sys.argv[1], chunk_size=8)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.robic"


def resume(path, replicates):
    """The study, and the replicates that had to be computed."""
    computed = []

    class Recording(ThreadPoolExecutor):
        def submit(self, job, span):
            computed.extend(span)
            return super().submit(job, span)

    with Recording(2) as pool:
        return run(replicates, checkpoint=path, executor=pool), computed


def assert_resumes(path):
    saved = robic.load_study(path).replicates
    study, computed = resume(path, saved + 100)
    assert computed == list(range(saved, saved + 100))
    assert_same(study, run(saved + 100))


def test_extending_shrinking_and_loading(path):
    run(150, checkpoint=path, keep_replicates=False)
    assert_resumes(path)
    shorter, computed = resume(path, 100)
    assert not computed
    assert_same(shorter, run(100))
    loaded = robic.load_study(path)
    assert_same(loaded, run(250))
    assert_allclose(loaded.data(7)[1], shorter.data(7)[1])


def test_kills_at_any_moment_lose_nothing_saved(path):
    for delay in (0.0, 0.011, 0.037):
        size = path.stat().st_size if path.exists() else 20_000
        with subprocess.Popen([sys.executable, "-c", SCRIPT, path, str(2**30)]) as process:
            while process.poll() is None and not (path.exists() and path.stat().st_size > size):
                time.sleep(0.002)
            time.sleep(delay)
            process.kill()
        assert_resumes(path)


def test_a_full_disk_is_reported_and_loses_nothing_saved(path):
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT, path, "40000"], capture_output=True, text=True
    )
    assert "OSError: checkpoint" in result.stderr
    assert_resumes(path)


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("seed.*1 here but 0", {"rng": 1}),
        (r"scenario\.n is 90", {"scenario": scenarios.shift(n=90)}),
        (r"rules\.IC_B\.B is 0\.5", {"rules": {"GIC": robic.GIC(), "IC_B": robic.ICB(0.5)}}),
        ("rule names", {"rules": {"IC_B": robic.ICB(), "GIC": robic.GIC()}}),
        ("start is 'mle'", {"start": "mle"}),
    ],
)
def test_other_settings_are_refused_and_the_file_untouched(path, message, changes):
    run(10, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        run(20, checkpoint=path, **changes)
    assert path.read_bytes() == before


def test_a_changed_function_is_noticed(path):
    def study(noise, level):
        def generator(rng):
            x, y = rng.normal(0, noise, (2, 30))
            return x, y, x, y

        return run(5, generator, {"flat": lambda X, y: [level]}, checkpoint=path)

    assert study(1, 0).summary()["pmse"] == study(1, 0).summary()["pmse"]
    with pytest.raises(ValueError, match="data of replicate 0"):
        study(2, 0)
    with pytest.raises(ValueError, match=r"rule\.flat"):
        study(1, 1)
    with pytest.raises(ValueError, match="user's function"):
        robic.load_study(path).data(0)


def test_foreign_newer_and_missing_files(path):
    with pytest.raises(FileNotFoundError):
        robic.load_study(path)
    run(5, checkpoint=path)
    for pragma, message in (
        ("user_version = 3", "version 3"),
        ("application_id = 0", "not a robic"),
    ):
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA {pragma}")
        with pytest.raises(ValueError, match=message):
            run(5, checkpoint=path)
    for text in ("my notes, which must survive\n" * 50, "x"):
        path.write_text(text)
        with pytest.raises(ValueError, match="not a robic checkpoint"):
            run(5, checkpoint=path)
        assert path.read_text() == text


def test_format_version_1_opens_whole_and_extends(path):
    shutil.copy(DATA / "checkpoint-v1.robic", path)
    study = robic.load_study(path)
    assert (study.replicates, study.rules, study.seed) == (20, ["GIC", "IC_B"], 0)
    assert_allclose(study.summary()["pmse"], [0.0946322218, 0.0429217487], rtol=1e-7)
    assert np.bincount(study.model_index["IC_B"]).tolist() == [0, 0, 10, 5, 5]
    assert_allclose(run(30, checkpoint=path).pmse["IC_B"], run(30).pmse["IC_B"], rtol=1e-6)
