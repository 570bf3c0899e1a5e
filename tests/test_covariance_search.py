"""The search and the automatic beta of a covariance: clouds, invariances and degenerate data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2
from sklearn.datasets import load_wine
from support import DATA

import robic

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
seeds, widths = st.integers(0, 10**6), st.integers(1, 12)
rules = st.sampled_from(["auto", 0, 0.15])


def with_cloud(rng, shape, share=0.2, radii=2.0, spread=0.1):
    """The first rows are a cloud, so many radii of the 99% ellipsoid away."""
    X, bad = rng.normal(size=shape), int(share * shape[-2])
    X[..., :bad, :] *= spread
    X[..., :bad, 0] += radii * np.sqrt(chi2.isf(0.01, shape[-1]))
    return X, bad


def mean_loss(location, covariance):
    precision, p = np.linalg.inv(covariance), location.shape[1]
    bias = np.einsum("ri,rij,rj->r", location, precision, location)
    return np.mean(precision.trace(0, 1, 2) + bias - p + np.linalg.slogdet(covariance)[1]) / 2


@pytest.mark.parametrize(("p", "replicates"), [(2, 200), (5, 60), (15, 10), (50, 2)])
@pytest.mark.parametrize(
    ("share", "radii", "spread"),
    [(0, 0, 1), (0.2, 2, 0.1), (0.2, 2, 0.9), (0.2, 4, 3), (0.2, 1e6, 1), (0.35, 5, 0.3)],
)
def test_the_loss_is_near_that_of_the_good_rows(p, replicates, share, radii, spread):
    rng = np.random.default_rng(p)
    X, bad = with_cloud(rng, (replicates, 20 * p, p), share, radii, spread)
    mixing = rng.normal(size=(p, p))
    clouds, back = robic.covariance_many(X @ mixing), np.linalg.inv(mixing)
    ideal = mean_loss(X[:, bad:].mean(1), np.array([np.cov(x[bad:].T) for x in X]))
    assert mean_loss(clouds.location @ back, back.T @ clouds.covariance @ back) < 1.4 * ideal


def test_a_cloud_that_overlaps_the_bulk_is_cut_off_at_a_shallow_valley():
    X, bad = with_cloud(np.random.default_rng(0), (200, 200, 2), 0.2, 1.5, 1)
    clouds = robic.covariance_many(X)
    ideal = mean_loss(X[:, bad:].mean(1), np.array([np.cov(x[bad:].T) for x in X]))
    assert mean_loss(clouds.location, clouds.covariance) < 1.6 * ideal


@pytest.mark.parametrize("share", [0, 0.2])
def test_large_data_is_neither_trimmed_nor_biased(share):
    X, bad = with_cloud(np.random.default_rng(0), (40_000, 2), share, 3, 1)
    cloud = robic.covariance(X[np.argsort(X[:, 1])])
    assert cloud.set_aside.mean() == pytest.approx(share, abs=1e-3)
    assert_allclose(cloud.covariance, np.cov(X[bad:].T), atol=0.01)


@pytest.mark.parametrize("mask", ["gross rows", "a binary column"])
def test_a_tight_cloud_cannot_hide_behind(mask):
    rng = np.random.default_rng(1)
    X, bad = with_cloud(rng, (400, 10))
    if mask == "gross rows":
        X[-4:] *= 60
    X = X @ rng.normal(size=(10, 10))
    if mask == "a binary column":
        X = np.c_[X, rng.random(400) < 0.4]
    outliers = robic.covariance(X).outliers
    assert outliers[:bad].all()
    assert outliers[bad:-4].mean() < 0.02


def test_the_automatic_fit_is_a_plain_one_to_the_rows_that_it_keeps():
    X, bad = with_cloud(np.random.default_rng(0), (100, 5), radii=6)
    cloud = robic.covariance(X)
    assert_array_equal(cloud.set_aside, np.arange(100) < bad)
    assert_allclose(cloud.covariance, robic.covariance(X[bad:], cloud.beta).covariance, atol=1e-8)


def test_a_resample_seldom_shows_a_chance_group():
    rng = np.random.default_rng(0)
    clouds = robic.covariance_many(rng.normal(size=(100, 80, 3))[:, rng.integers(0, 80, 80)])
    assert (clouds.outliers.mean(1) > 0.1).sum() <= 10


def test_notes_tell_a_cloud_from_a_long_tail():
    rng = np.random.default_rng(0)
    (note,) = robic.covariance(with_cloud(rng, (200, 2), radii=1.5)[0]).notes
    assert "rows lie apart from the rest" in note
    assert "long-tailed" in robic.covariance(rng.exponential(size=(2000, 10))).notes[-1]


def test_skewed_and_discrete_tables_keep_their_rows():
    for name in ("gaussian-ozone", "poisson-quine"):
        cloud = robic.covariance(np.loadtxt(DATA / f"real/{name}.csv", delimiter=",", skiprows=1))
        assert cloud.status == "converged"
        assert cloud.outliers.mean() < 0.1


def test_a_table_of_three_groups_is_not_reduced_to_its_densest_part():
    assert robic.covariance(load_wine().data).outliers.mean() < 0.1


@pytest.mark.parametrize("p", [2, 5, 15])
@pytest.mark.parametrize("radii", [1.5, 2])
@pytest.mark.parametrize("share", [1 / 3, 0.4])
def test_a_large_cloud_beside_a_normal_majority_is_rejected(p, radii, share):
    X, bad = with_cloud(np.random.default_rng(p), (5, 600, p), share, radii, 1)
    assert (robic.covariance_many(X).outliers[:, :bad].mean(1) > 0.75).all()


@pytest.mark.parametrize("share", [0, 0.25])
def test_a_skewed_table_keeps_its_tail_but_not_a_cloud(share):
    rng, bad = np.random.default_rng(0), int(share * 500)
    X = rng.lognormal(size=(500, 6))
    X[:bad] = rng.normal(-12, 1, (bad, 6))
    outliers = robic.covariance(X).outliers
    assert outliers[:bad].all() and outliers[bad:].mean() < 0.25


def test_amounts_that_are_mostly_zero_are_no_plane():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    X[:, 2] = rng.uniform(0, 10, 400) * (rng.random(400) < 0.35)
    cloud = robic.covariance(X)
    assert cloud.status == "converged" and "tied in x2" in cloud.notes[0]
    assert cloud.covariance[2, 2] > 0.5 * X[:, 2].var()


def test_one_level_of_an_interaction_is_no_plane():
    X, level = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) < 110
    cloud = robic.covariance(np.c_[X, level, level * X[:, 0]])
    assert cloud.status == "converged" and cloud.outliers.mean() < 0.05


@pytest.mark.parametrize("share", [0.03, 0.1, 0.45])
def test_a_binary_column_is_no_plane(share):
    X = np.random.default_rng(0).normal(size=(400, 3))
    X[:, 1] = np.arange(400) < 400 * share
    cloud = robic.covariance(X)
    assert cloud.status == "converged"
    assert 0.3 < cloud.covariance[1, 1] / X[:, 1].var() < 1.3
    assert "tied in x1" in cloud.notes[0]


@quick
@given(seeds, widths, rules, st.sampled_from(["dpd", "gamma"]), st.sampled_from([0, 0.2]))
def test_affine_maps_and_the_order_of_rows_change_only_the_units(seed, p, beta, divergence, share):
    rng = np.random.default_rng(seed)
    X, _ = with_cloud(rng, (30 * p, p), share, 2.5)
    mixing = rng.normal(size=(p, p)) * 10.0 ** rng.integers(-60, 60, p)
    shift, order = 100 * rng.normal(size=p) @ mixing, rng.permutation(len(X))
    plain = robic.covariance(X, beta, divergence)
    moved = robic.covariance((X @ mixing + shift)[order], beta, divergence)
    assert_allclose(moved.location, plain.location @ mixing + shift, rtol=1e-6)
    assert_allclose(moved.covariance, mixing.T @ plain.covariance @ mixing, rtol=1e-5)
    assert_allclose(moved.distances, plain.distances[order], rtol=1e-6, atol=1e-7)
    assert moved.trace(0) == pytest.approx(plain.trace(0), rel=1e-6)


@quick
@given(seeds, widths, rules)
def test_weights_count_as_repeated_rows(seed, p, beta):
    rng = np.random.default_rng(seed)
    X, _ = with_cloud(rng, (50 * p, p), radii=4)
    counts = rng.integers(0, 4, len(X))
    weighted = robic.covariance(X, beta, weights=counts)
    repeated = robic.covariance(X.repeat(counts, 0), beta)
    for name in ("location", "covariance", "cutoff", "location_stderr"):
        assert_allclose(getattr(weighted, name), getattr(repeated, name), atol=1e-7)
    assert weighted.ic() == pytest.approx(repeated.ic())


@pytest.mark.parametrize("fill", [1e9, 1e99, -1.7e308])
def test_the_size_of_a_fill_value_does_not_matter(fill):
    X = np.random.default_rng(0).normal(size=(200, 4))
    mild, wild = X.copy(), X.copy()
    mild[:20, 1], wild[:20, 1], mild[20:30], wild[20:30] = 1e3, fill, 1e3, fill
    mild, wild = robic.covariance(mild), robic.covariance(wild)
    assert_allclose(wild.covariance, mild.covariance, atol=1e-8)
    assert_allclose(wild.covariance_stderr, mild.covariance_stderr, atol=1e-8)
    assert wild.ic() == pytest.approx(mild.ic())
    assert_array_equal(wild.outliers, mild.outliers)


def test_a_large_offset_causes_no_bias():
    X = np.random.default_rng(0).normal(size=(200, 3)) + 1e12
    assert_allclose(
        robic.covariance(X).covariance, robic.covariance(X - 1e12).covariance, atol=1e-4
    )


def test_nearly_collinear_columns_keep_their_digits():
    X, _ = with_cloud(np.random.default_rng(0), (200, 3), radii=4)
    cloud = robic.covariance(np.c_[X[:, :2], X[:, 0] + 1e-9 * X[:, 2]])
    assert_allclose(cloud.distances, robic.covariance(X).distances, rtol=1e-4)
    assert "nearly collinear with earlier columns: x2" in cloud.notes


@pytest.mark.parametrize("beta", ["auto", 0, 0.3, robic.ICB(betas=[0.2, 0.4])])
def test_constant_and_collinear_columns_are_named_and_the_rest_is_fitted(beta):
    X, _ = with_cloud(np.random.default_rng(0), (120, 3), radii=4)
    mixing = np.array([[1, 0, 0, 2, 0], [0, 0, 1, -0.5, 0], [0, 0, 0, 0, 1]])
    shift = np.array([0, 0.1, 0, 7, 0])
    with pytest.warns(
        robic.FitWarning,
        match=r"rank 3; constant columns: x1 = 0.1; collinear columns: x3 = 2 x0 - 0.5 x2 \+ 7$",
    ):
        cloud = robic.covariance(X @ mixing + shift, beta)
    free = robic.covariance(X, beta)
    assert (cloud.status, cloud.rank, cloud.ic(), cloud.beta) == (
        "exact_fit",
        3,
        -np.inf,
        free.beta,
    )
    assert_allclose(cloud.location, free.location @ mixing + shift, atol=1e-8)
    assert_allclose(cloud.covariance, mixing.T @ free.covariance @ mixing, atol=1e-8)
    assert_allclose(cloud.distances, free.distances, atol=1e-7)
    assert_allclose(cloud.location_stderr[[0, 1, 2, 4]], np.insert(free.location_stderr, 1, 0))
    with pytest.raises(ValueError, match="singular"):
        cloud.trace()


@pytest.mark.parametrize(("n", "p"), [(50, 2), (200, 6), (5000, 4)])
def test_most_rows_on_a_plane_are_an_exact_fit(n, p):
    rng = np.random.default_rng(p)
    X, off = rng.normal(size=(n, p)), 2 * n // 5
    X[off:, 0] = 0
    X = X @ rng.normal(size=(p, p)) + 1e4
    with pytest.warns(robic.FitWarning, match=rf"most rows \({n - off} of {n}\) lie on a plane"):
        cloud = robic.covariance(X)
    assert cloud.rank == p - 1
    assert_array_equal(np.isinf(cloud.distances), np.arange(n) < off)
    assert_array_equal(cloud.mahalanobis(X), cloud.distances)
    assert robic.covariance(X, 0).status == "converged"
