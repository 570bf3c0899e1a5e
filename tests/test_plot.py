import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from support import FAMILIES, draw

import robic
import robic.plot

HOSTILE = r"_$\frac$"


def drawn(function, *args, **options):
    """The lines by label, once the figure has rendered."""
    ax = Figure().add_subplot()
    assert function(*args, ax, **options) is ax
    ax.figure.draw_without_rendering()
    return ax, {line.get_label(): line.get_xydata() for line in ax.lines}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("p", [0, 1, 2])
def test_plots_of_a_fit_show_its_numbers(family, p):
    X, y, _, options = draw(family, p=p, contamination=0.05)
    frame = pd.DataFrame(X, columns=[HOSTILE, "b"][:p])
    selection = robic.select(frame, y, **options)
    fit = selection.best
    for plot in (robic.plot.fit, robic.plot.leverage):
        assert len(drawn(plot, fit)[1]["data"]) == (~fit.outliers).sum()
    assert_allclose(
        drawn(robic.plot.criterion, selection)[1]["chosen"],
        [[fit.beta, np.nanmin(selection.values)]],
    )
    ax, lines = drawn(robic.plot.path, fit, betas=[fit.beta])
    assert_allclose(lines["Intercept"], [[fit.beta, fit.coef[0]]], rtol=1e-6)
    assert len(ax.get_legend().get_texts()) == p + 2


def test_the_curve_is_the_prediction():
    stars = robic.datasets.stars()
    selection = robic.select(stars["log_temperature"], stars["log_light"], robic.polynomials([2]))
    x, y = drawn(robic.plot.fit, selection)[1][f"fit at $\\beta$ = {selection.beta:g}"].T
    assert_allclose(y, selection.predict(x))


@pytest.mark.parametrize("formula", ["rate ~ x", "rate ~ x + z", "rate ~ x + offset(z)"])
def test_rates_are_drawn_as_rates(formula):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=80), "z": rng.normal(0, 0.05, 80)})
    table["years"] = rng.uniform(10, 300, 80)
    table["rate"] = rng.poisson(table.years * np.exp(0.3 * table.x - 1)) / table.years
    fit = robic.fit(formula, table, family="poisson", weights="years", weight_kind="precision")
    ax, lines = drawn(robic.plot.fit, fit, kind="observation")
    assert_allclose(lines["data"][:, 1], table.rate[~fit.outliers])
    x, mean = lines[f"fit at $\\beta$ = {fit.beta:g}"].T
    assert_allclose(mean, fit.predict({"x": x}) if formula == "rate ~ x" else x)
    assert ax.get_ylim()[1] < 2 * table.rate.max()
    assert_allclose(drawn(robic.plot.residuals, fit)[1]["data"][:, 0], fit.fitted[~fit.outliers])


def test_plots_of_a_study():
    scenario = robic.scenarios.shift()
    study = robic.simulate(scenario, scenario.models, {HOSTILE: robic.ICB()}, replicates=50)
    assert_allclose(
        drawn(robic.plot.risks, study)[0].lines[0].get_xdata().astype(float),
        study.summary()["pmse"],
    )
    for of in ("model", "beta"):
        assert_allclose(
            sum(bar.get_height() for bar in drawn(robic.plot.choices, study, of=of)[0].patches), 1
        )


def test_names_are_shown_as_they_are():
    X, y, _, _ = draw("gaussian")
    names, scenario = ["_a", "log_b"], robic.scenarios.shift()
    selection = robic.select(pd.DataFrame(X, columns=names), y, [[name] for name in names])
    study = robic.simulate(scenario, None, dict.fromkeys(names, robic.AIC()), replicates=5)
    for plot, result in (
        (robic.plot.path, robic.fit(pd.DataFrame(X, columns=names), y)),
        (robic.plot.criterion, selection),
        (robic.plot.choices, study),
    ):
        legend = drawn(plot, result)[0].get_legend()
        assert set(names) <= {text.get_text() for text in legend.get_texts()}
