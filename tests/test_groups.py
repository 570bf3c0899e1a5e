"""Batches of unequal size: lists of data sets, and a table with by=."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import draw

import robic

SIZES = {"north": 40, "east": 25, "west": 40, "south": 61}
LABELS = sorted(SIZES)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    site = rng.permutation(np.repeat(list(SIZES), list(SIZES.values())))
    x, z, noise = rng.normal(size=(3, len(site)))
    y = 1 + x * (site != "east") + 0.3 * noise + 6 * (rng.random(len(site)) < 0.08)
    return pd.DataFrame({"site": site, "x": x, "z": z, "y": y}, index=np.arange(len(y)) + 100)


def split(frame):
    return [frame[frame.site == label].drop(columns="site") for label in LABELS]


def assert_same(fits, alone):
    assert_allclose(fits.conf_int(), [fit.conf_int() for fit in alone], 1e-9)
    assert_array_equal(fits.n, [fit.n for fit in alone])


def test_every_way_to_give_groups(frame):
    parts = split(frame)
    alone = [robic.fit(part, "y") for part in parts]
    X, y = frame[["x", "z"]], frame.y
    for labelled in (
        robic.fit_many(frame, "y", by="site"),
        robic.fit_many("y ~ .", frame, by=["site"]),
        robic.fit_many(X, y, by=frame.site),
        robic.fit_many(X.to_numpy(), y.to_numpy(), by=frame.site.to_numpy(str)),
        robic.fit_many(X, y, by=list(frame.site)),
        robic.fit_many("y ~ x + z", pl.DataFrame(frame.to_dict("list")), by="site"),
        robic.fit_many(frame.to_dict("list"), "y", by="site", n_jobs=3),
    ):
        assert labelled.groups == LABELS
        assert_same(labelled, alone)
    for listed in (
        robic.fit_many(parts, "y"),
        robic.fit_many("y ~ x + z", parts),
        robic.fit_many([part[["x", "z"]] for part in parts], [part.y for part in parts]),
        robic.fit_many([p[["x", "z"]].to_numpy() for p in parts], [list(p.y) for p in parts]),
    ):
        assert listed.groups == [0, 1, 2, 3]
        assert_same(listed, alone)
    assert_array_equal(listed[2].row_labels, np.arange(61))


def test_a_group_is_the_fit_of_its_rows(frame):
    frame["kind"] = np.resize(["a", "b", "c"], len(frame))
    frame.loc[[103, 110], "x"] = np.nan
    options = {"missing": "drop", "dispersion": "~ z", "weights": "w"}
    frame["w"] = np.resize([1, 2], len(frame))
    fits = robic.fit_many("y ~ x + kind", frame, by="site", **options)
    alone = [robic.fit("y ~ x + kind", part, **options) for part in split(frame)]
    assert_same(fits, alone)
    fit = pickle.loads(pickle.dumps(fits)).group("south")
    assert fit.outlier_labels == alone[2].outlier_labels != []
    assert repr(fit) == repr(alone[2])
    assert_allclose(fits.predict(frame)[2], alone[2].predict(frame))
    own = pd.concat([pd.Series(f.fitted, f.row_labels) for f in alone]).reindex(frame.index)
    assert_allclose(fits.predict(frame, by="site"), own)


@pytest.mark.parametrize("family", ["poisson", "binomial", "negbin"])
def test_lists_with_options_for_each_row(family):
    X, Y, _, options = zip(*(draw(family, n, 1, n) for n in (90, 150, 90)), strict=True)
    offsets, trials = [x[:, 0] ** 2 / 9 for x in X], [o.get("trials") for o in options]
    named = "binomial" if family == "binomial" else "poisson"
    given = {"trials": trials} if family == "binomial" else {}
    fits = robic.fit_many([x[:, 0] for x in X], Y, family=named, offset=offsets, **given)
    alone = [
        robic.fit(x, y, family=named, offset=offset, trials=size)
        for x, y, offset, size in zip(X, Y, offsets, trials, strict=True)
    ]
    assert list(fits.family) == [family] * 3
    assert_same(fits, alone)


def test_lists_that_happen_to_have_one_size():
    X, Y, _, _ = zip(*(draw("gaussian", 30, 1, seed) for seed in range(3)), strict=True)
    assert_same(robic.fit_many([x[:, 0] for x in X], Y), list(map(robic.fit, X, Y)))


@pytest.mark.parametrize("models", [robic.all_subsets(), robic.stepwise()], ids=["all", "steps"])
def test_selections_by_group(frame, models):
    rules = {"consistent": robic.ConsistentICB(), "average": robic.Averaged()}
    found = robic.select_many("y ~ x + z", frame, models, rules, by="site")
    for i, part in enumerate(split(frame)):
        for name, alone in robic.select("y ~ x + z", part, models, rules).items():
            selections = found[name]
            assert selections.models[selections.model_index[i]] == alone.model
            visited = [selections.models.index(model) for model in alone.models]
            assert_allclose(selections.values[i, visited], alone.values, 1e-9)
            if name == "consistent" or len(visited) == len(selections.models):
                assert_allclose(selections.predict(frame)[i], alone.predict(frame), 1e-6)
    assert found["consistent"].overview()["model"] == ["(intercept only)", "x", "x", "x"]


def test_a_list_of_formulas(frame):
    formulas = ["y ~ 1", "y ~ x"]
    for selections in (
        robic.select_many(formulas, frame, by="site", criterion=robic.ConsistentICB()),
        robic.select_many(frame, "y", formulas, robic.ConsistentICB(), by="site"),
    ):
        assert (selections.models, list(selections.model_index)) == (formulas, [0, 1, 1, 1])
        assert selections.table()["site"] == ["east", *np.repeat(LABELS[1:], 2)]


def test_the_tidy_table(frame):
    frame["p"] = np.resize([2020, 2019], len(frame))
    frame["site"] = pd.Categorical(frame.site, [*SIZES, "unused"])
    fits = robic.fit_many("y ~ x", frame, by=["site", "p"], beta=0.1)
    assert fits.groups == [(site, year) for site in SIZES for year in (2019, 2020)]
    table = fits.table(0.9).to_pandas()
    assert list(table)[:3] == ["site", "p_group", "term"]
    rows = frame[(frame.site == "west") & (frame.p == 2020)]
    pd.testing.assert_frame_equal(
        table[(table.site == "west") & (table.p_group == 2020)].iloc[:, 2:].reset_index(drop=True),
        robic.fit("y ~ x", rows, beta=0.1).table(0.9).to_pandas(),
    )


def test_groups_that_fail_leave_the_others_alone(frame):
    expected = robic.fit_many(frame, "y", by="site").conf_int()
    extra = pd.DataFrame({"site": ["gaps", "tiny", None], "x": [np.nan, 1, 2], "z": 0, "y": 1})
    table = pd.concat([frame, extra])
    with pytest.warns(robic.FitWarning, match="2 of 6 groups failed"):
        fits = robic.fit_many(table, "y", by="site", missing="drop")
    good = fits.status == "converged"
    assert np.array(fits.groups)[~good].tolist() == ["gaps", "tiny"]
    assert_array_equal(fits.conf_int()[good], expected)
    assert np.isnan(fits.predict(frame)[~good]).all() and len(fits.table()["p"]) == 18
    for label in ("gaps", "tiny"):
        with pytest.raises(robic.FitError, match="too few rows"):
            fits.group(label)
    with pytest.warns(robic.FitWarning, match="in group 'gaps', column 'x' of X is missing"):
        robic.fit_many(table[:-1], "y", by="site")
    with pytest.warns(robic.FitWarning, match="2 of 6"):
        search = robic.select_many(
            table, "y", robic.stepwise("backward"), by="site", missing="drop"
        )
    assert_array_equal(search.model_index >= 0, good)


@pytest.mark.filterwarnings("ignore:aliased")
@pytest.mark.parametrize("formula", ["y ~ x + kind", "y ~ x:kind"])
def test_a_group_does_not_predict_a_level_that_it_lacks(frame, formula):
    frame["kind"] = np.resize(["a", "b", "c"], len(frame))
    lacking = (frame.site + frame.kind).isin(["easta", "westc"])
    fits = robic.fit_many(formula, frame[~lacking], by="site", beta=0)
    assert_array_equal(np.isnan(fits.predict(frame, by="site")), lacking)
    for i, absent in ((0, "a"), (3, "c")):
        known = frame.kind != absent
        alone = robic.fit(formula, frame[known & (frame.site == LABELS[i])], beta=0)
        expected = pd.Series(alone.predict(frame[known]), frame.index[known]).reindex(frame.index)
        assert_allclose([fits.predict(frame)[i], fits[i].predict(frame)], [expected] * 2)
    without = robic.select_many([formula, "y ~ x"], frame[~lacking], None, robic.BIC(), by="site")
    assert not np.isnan(without.predict(frame)[without.model_index == 1]).any()


def test_bad_groups_are_named(frame):
    x, y, parts = frame.x.to_numpy(), frame.y.to_numpy(), split(frame)
    fits = robic.fit_many("y ~ x", frame, by="site")
    for call, message in (
        (lambda: robic.fit_many("y ~ x", frame), "only with by="),
        (lambda: robic.fit_many(x, y), "by= splits"),
        (lambda: robic.fit_many("y ~ x", frame, by="town"), "by='town' is not a column"),
        (lambda: robic.fit_many(x, y, by=[1, 2]), "by has 2 labels, but the data has 166"),
        (lambda: robic.fit_many(x, y, by=3), "one label per row"),
        (lambda: robic.fit_many(x, y, by=np.where(x > 2, np.nan, 1)), "by is missing in row"),
        (lambda: robic.fit_many(frame[["x"]], y, by=frame.site[::-1]), "different row labels"),
        (lambda: robic.fit_many(parts, "y", by="z"), "not to a list"),
        (lambda: robic.fit_many([x[:9], x[:8]], [y[:9], y[:7]]), r"X\[1\] must have shape \(7,\)"),
        (lambda: robic.fit_many(x, [y[:9], y[:7]]), "X must be a list"),
        (lambda: robic.fit_many([parts[0], frame], "y"), "data set 1"),
        (lambda: robic.fit_many([frame[["y"]], pl.DataFrame({"y": y})], "y"), "another library"),
        (lambda: robic.fit_many(x[:2], y[:2], by=pd.array(["a", None])), "by is missing in row 1"),
        (lambda: fits.predict(frame.assign(site="moon"), by="site"), "'moon'"),
        (lambda: fits.group("moon"), "no group 'moon'"),
    ):
        with pytest.raises((ValueError, TypeError, KeyError), match=message):
            call()


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.integers(12, 16), min_size=2, max_size=12), st.integers(1, 3))
def test_a_group_does_not_depend_on_the_others(sizes, n_jobs):
    X, Y, _, _ = zip(*(draw("gaussian", n, 1, seed) for seed, n in enumerate(sizes)), strict=True)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    fits = robic.fit_many(np.vstack(X), np.hstack(Y), by=labels, beta=0.1, n_jobs=n_jobs)
    assert_array_equal(
        fits.coef, [robic.fit(x, y, beta=0.1).coef for x, y in zip(X, Y, strict=True)]
    )


@pytest.mark.parametrize("cause", ["hac", "cluster", "trials"])
def test_a_group_fails_where_a_single_call_refuses_its_options(frame, cause):
    """East is the shortest group. North has as many rows as west, so they are stacked together."""
    label = "east" if cause == "hac" else "north"
    frame["plot"] = np.where(frame.site == label, 0, np.arange(len(frame)) % 7)
    frame["tries"] = np.where(frame.site == label, 1, 20)
    frame["won"] = np.random.default_rng(1).binomial(frame.tries, 0.3 + frame["plot"] / 15)
    formula, options = {
        "hac": ("y ~ x", {"hac": SIZES["east"]}),
        "cluster": ("y ~ x", {"cluster": "plot"}),
        "trials": ("won ~ x", {"family": "betabinomial", "trials": "tries"}),
    }[cause]
    with pytest.raises(ValueError, match=cause):
        robic.fit(formula, frame[frame.site == label], **options)
    with pytest.warns(robic.FitWarning, match=f"1 of 4 groups failed.*'{label}', .*{cause}"):
        fits = robic.fit_many(formula, frame, by="site", **options)
    assert np.isnan(fits.coef[LABELS.index(label)]).all()
    with pytest.raises(robic.FitError, match=cause):
        fits.group(label)
    west = robic.fit(formula, frame[frame.site == "west"], **options)
    assert_allclose(fits.stderr[LABELS.index("west")], west.stderr, rtol=1e-5)


def test_options_that_suit_no_group_are_refused(frame):
    with pytest.raises(ValueError, match=r"no group can be fitted.*two clusters"):
        robic.fit_many("y ~ x", frame, by="site", cluster="site")
