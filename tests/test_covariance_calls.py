"""What the covariance calls take and give: inputs, errors, summaries, batches and scikit-learn."""

import pickle
import signal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import EllipticEnvelope, EmpiricalCovariance

import robic
from robic.sklearn import DivergenceCovariance

X = np.random.default_rng(0).normal(size=(90, 3))
X[:9] += 8
X = X.astype(np.float32).astype(float)
FRAME = pd.DataFrame(X, [f"r{i}" for i in range(90)], ["a", "<b>", "c"])


def changed(value):
    copy = X.copy()
    copy[11, 1] = value
    return copy


def test_every_kind_of_input_gives_the_same_fit():
    frozen = X.copy()
    frozen.flags.writeable = False
    for rows in (
        X.tolist(), X.astype(np.float32), np.asfortranarray(X), X.repeat(2, 1)[:, ::2], frozen,
        FRAME, pl.DataFrame(X), dict(FRAME),
    ):  # fmt: skip
        assert_array_equal(robic.covariance(rows).covariance, robic.covariance(X).covariance)
    assert robic.covariance(X[:, 0]).covariance.shape == (1, 1)


def test_frames_keep_their_labels_and_may_hold_the_weights():
    frame = FRAME.assign(count=np.arange(90) % 3 + 1)
    frame.loc["r2", "c"] = np.nan
    cloud = robic.covariance(frame, weights="count", missing="drop")
    kept = robic.covariance(np.delete(X, 2, 0), weights=np.delete(frame["count"], 2))
    assert_array_equal(cloud.covariance, kept.covariance)
    assert cloud.names == ["a", "<b>", "c"]
    assert cloud.outlier_labels[:3] == ["r0", "r1", "r3"]
    assert_allclose(
        cloud.mahalanobis(frame.iloc[:4, ::-1]), np.insert(cloud.distances[:3], 2, np.nan)
    )
    assert cloud.rows()["row"] == list(frame.index.drop("r2"))
    assert "Outlying rows (8): r0, r1, r3" in repr(cloud)
    assert "<b>" not in cloud._repr_html_()


def test_a_result_owns_its_rows_and_pickles():
    rows = X.copy()
    cloud, expected = robic.covariance(rows), robic.covariance(X)
    rows[:] = 0
    assert repr(pickle.loads(pickle.dumps(cloud))) == repr(cloud) == repr(expected)


@pytest.mark.parametrize(
    ("rows", "options", "error", "words"),
    [
        (changed(np.nan), {}, ValueError, r"column 1 of X is missing \(NaN\) in row 11"),
        (changed(np.inf), {}, ValueError, "column 1 of X is inf in row 11"),
        (changed(1e200), {"beta": 0}, robic.FitError, "over 1e100"),
        (X * 1e200, {}, ValueError, "rescale X"),
        (X * 1e-200, {}, ValueError, "rescale X"),
        (X[:3], {}, robic.FitError, "n = 3 and p = 3"),
        (
            X,
            {"weights": np.full(90, 1 / 90), "weight_kind": "frequency"},
            robic.FitError,
            "total w",
        ),
        (X, {"weights": -np.ones(90)}, ValueError, "non-negative"),
        (X[:, :0], {}, ValueError, "number of columns"),
        (np.zeros((600, 501)), {}, ValueError, "at most 500"),
        (X[None], {}, ValueError, "shape"),
        (3.0, {}, ValueError, "shape"),
        ("a ~ b", {}, TypeError, "not a formula"),
        (FRAME.assign(d="text"), {}, TypeError, "column 'd'"),
        (X[9:24], {"beta": 5, "divergence": "gamma"}, robic.FitError, "smaller beta"),
        (X, {"beta": robic.HScore()}, ValueError, "HScore"),
        (X, {"beta": -1}, ValueError, "beta"),
        (X, {"divergence": "kl"}, ValueError, "divergence"),
        (X, {"start": "mle"}, ValueError, "not 'auto'"),
    ],
)
def test_bad_input_is_named(rows, options, error, words):
    with pytest.raises(error, match=words):
        robic.covariance(rows, **options)


def test_wide_data_has_a_summary_but_no_hessian():
    cloud = robic.covariance(np.random.default_rng(0).normal(size=(300, 101)), 0)
    assert "p = 101" in repr(cloud)
    with pytest.raises(ValueError, match="at most 100 columns"):
        cloud.trace()


@pytest.mark.parametrize("beta", ["auto", 0.3, robic.ICB(betas=[0.2, 0.6])])
def test_a_batch_equals_single_calls(beta, monkeypatch):
    monkeypatch.setattr("robic.models.normal.model.CHUNK_WORK", 1)
    batch = np.array([X, changed(np.nan), X * [1, 0, 1], X[::-1] ** 3])
    weights = np.random.default_rng(0).integers(1, 3, (4, 90))
    with pytest.warns(robic.FitWarning, match="1 of 4 replicates failed.* is singular"):
        clouds = robic.covariance_many(batch, beta, weights=weights, n_jobs=3)
    clouds = pickle.loads(pickle.dumps(clouds))
    with pytest.warns(robic.FitWarning, match="constant"):
        singles = {r: robic.covariance(batch[r], beta, weights=weights[r]) for r in (0, 2, 3)}
    for r, single in singles.items():
        for name in ("location", "covariance", "beta", "distances", "cutoff", "covariance_stderr"):
            assert_allclose(getattr(clouds, name)[r], getattr(single, name), rtol=1e-12)
        assert_array_equal(clouds.outliers[r], single.outliers)
        assert_allclose(clouds.conf_int()[r], single.conf_int())
        assert clouds.ic(0.5)[r] == pytest.approx(single.ic(0.5))
        assert repr(clouds[r]) == repr(single)
    assert np.isnan([*clouds.location[1], clouds.cutoff[1], clouds.trace()[1]]).all()
    with pytest.raises(robic.FitError, match="missing"):
        clouds[1]


def test_a_batch_drops_missing_rows():
    clouds = robic.covariance_many([X, changed(np.nan)], missing="drop")
    single = robic.covariance(changed(np.nan), missing="drop")
    assert_allclose(clouds.covariance[1], single.covariance, atol=1e-8)
    assert_allclose(clouds.distances[1], np.insert(single.distances, 11, np.nan))
    assert repr(clouds[1]) == repr(single)


def test_an_interrupt_stops_a_long_fit():
    rows = np.random.default_rng(0).normal(size=(20_000, 40))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            robic.covariance(rows, robic.ICB(betas=np.linspace(0.01, 0.1, 10_000)))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize("centred", [False, True])
def test_the_estimator_at_beta_0_is_the_empirical_one(centred):
    ours = DivergenceCovariance(0, assume_centered=centred).fit(FRAME)
    theirs = EmpiricalCovariance(assume_centered=centred).fit(FRAME)
    for name in ("location_", "covariance_", "precision_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    assert_allclose(ours.mahalanobis(FRAME), theirs.mahalanobis(FRAME))
    assert ours.score(FRAME[20:]) == pytest.approx(theirs.score(FRAME[20:]))
    assert ours.error_norm(np.eye(3)) == pytest.approx(theirs.error_norm(np.eye(3)))


def test_the_estimator_flags_as_the_envelope_does():
    truth = np.where(np.arange(90) < 9, -1, 1)
    assert_array_equal(EllipticEnvelope(random_state=0).fit_predict(X), truth)
    for options in ({}, {"contamination": 0.1}, {"assume_centered": True}):
        model = DivergenceCovariance(**options).fit(X)
        assert model.score(X, truth) == 1
        assert not model.support_[:9].any() and model.support_.sum() >= 80
    assert (DivergenceCovariance(contamination=0.3).fit_predict(X) == -1).sum() == 27
    with pytest.raises(ValueError, match="contamination"):
        DivergenceCovariance(contamination=0.6).fit(X)


def test_the_estimators_pickle_holds_no_training_row():
    model = DivergenceCovariance().fit(X)
    assert not any(value.tobytes() in pickle.dumps(model) for value in X[:, 0])


@pytest.mark.parametrize(("moved", "is_noted"), [(10, False), (35, True)])
def test_a_note_says_when_the_flagged_rows_may_be_a_group(moved, is_noted):
    X = np.random.default_rng(0).normal(size=(100, 3))
    X[:moved] += 8
    assert any("holds groups" in note for note in robic.covariance(X).notes) == is_noted
