"""Plots. Each draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from robic import _limits
from robic._core.plan import make_plan
from robic._core.solve import fit_models
from robic._files import replacing
from robic.criteria import FixedBeta
from robic.results import Fit, Selection
from robic.results.inference import norms
from robic.results.intervals import NewPoints
from robic.results.tables import model_text, printable
from robic.simulation import Study

try:
    from matplotlib.axes import Axes
    from matplotlib.backend_bases import FigureCanvasBase
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError("robic.plot needs robic's 'plot' extra: matplotlib") from error

LABELLED_ROWS = 12  # more labels than this cover each other
SHOWN_SERIES = 8  # within matplotlib's ten colours


def _text(value: Any) -> str:
    """A user's name, safe from mathtext."""
    return printable(value).replace("$", r"\$")


def _legend(ax: Axes, series: Sequence[Any]) -> None:
    """With every name, though matplotlib leaves out those that start with an underscore."""
    named = [*(item for item in ax.get_legend_handles_labels()[0] if item not in series), *series]
    legend = ax.legend(named, [" "] * len(named))
    for text, item in zip(legend.get_texts(), named, strict=True):
        text.set_text(item.get_label())


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(layout="constrained").add_subplot()
    return ax


def _best(result: Fit | Selection) -> Fit:
    return result.best if isinstance(result, Selection) else result


def _scatter(ax: Axes, result: Fit, x: Any, y: Any) -> None:
    """The rows, with the outliers marked and, where they are few, labelled."""
    flagged = result.outliers
    ax.plot(x[~flagged], y[~flagged], "o", color="0.35", markersize=3.5, label="data")
    if flagged.any():
        ax.plot(x[flagged], y[flagged], "x", color="C3", label="outliers")
    if flagged.sum() <= LABELLED_ROWS:
        for label, *point in zip(result.outlier_labels, x[flagged], y[flagged], strict=True):
            ax.annotate(_text(label), tuple(point), (5, 2), textcoords="offset points", fontsize=8)


def fit(
    result: Fit | Selection, ax: Axes | None = None, *, level: float = 0.95, kind: str = "mean"
) -> Axes:
    """The data with the fit, its band and its outliers.

    With several predictors or an offset, the horizontal axis is the fitted mean.

    Parameters
    ----------
    result : Fit or Selection
        Of a selection, the chosen fit is drawn.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    level : float, default 0.95
        The coverage of the band.
    kind : {"mean", "observation"}, default "mean"
        What the band is for.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax, result = _axes(ax), _best(result)
    predictor, estimate = result._predictor, result._estimate
    data, used = estimate.data, estimate.linear.candidates.predictors(estimate.linear.columns)
    y = data.y[0] / estimate.trials
    if len(used) == 1 and data.offset is None:
        x = data.x[0, :, used[0]]
        name = result.names[data.schema.intercept]
        points = np.zeros((200, data.schema.width))
        points[:, used[0]] = line = np.linspace(np.nanmin(x), np.nanmax(x), len(points))
        offsets, trials = (
            np.zeros(len(points)),
            np.full(len(points), np.median(estimate.trials).round()),
        )
    else:
        x, name = result.fitted / estimate.trials, "fitted mean"
        order = np.argsort(x)[: np.isfinite(x).sum()][:: max(len(x) // 500, 1)]
        points, line = data.x[0, order], x[order]
        offsets, trials = estimate.offset[order], estimate.trials[order]
    along = np.argsort(x)
    new = NewPoints(points, offsets, trials, np.interp(line, x[along], result.scales[along]))
    band = result._interval(new, level, kind) / trials[:, None]
    ax.fill_between(line, *band.T, alpha=0.2, linewidth=0, label=f"{100 * level:g}% for the {kind}")
    mean = predictor.family.mean(predictor.eta(points, offsets), 1)
    ax.plot(line, mean, color="C0", label=f"fit at β = {result.beta:g}")
    _scatter(ax, result, x, y)
    ax.set(
        xlabel=_text(name), ylabel=_text(data.response) + " / trials" * (data.trials is not None)
    )
    # Below the axes, since any place inside them may hide an outlier.
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=4, fontsize="small",
              frameon=False, columnspacing=1)  # fmt: skip
    return ax


def criterion(selection: Selection, ax: Axes | None = None, *, top: int = SHOWN_SERIES) -> Axes:
    """The criterion against beta, for the best `top` models. Gaps are inadmissible fits.

    Parameters
    ----------
    selection : Selection
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    top : int, default 8
        The number of models to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax, order = _axes(ax), np.argsort(selection.betas)
    values = np.where(np.isfinite(selection.values), selection.values, np.nan)
    series = []
    for index in np.sort(np.argsort(selection._choice.totals[0], kind="stable")[:top]):
        label = _text(model_text(selection._candidates.label(index)))
        series += ax.plot(selection.betas[order], values[index, order], ".-", label=label)
    chosen = values[selection.model_index, selection.betas.tolist().index(selection.beta)]
    series += ax.plot(
        selection.beta, chosen, "o", color="k", fillstyle="none", markersize=11, label="chosen"
    )
    ax.set(xlabel="β", ylabel=type(selection.criterion).__name__)
    _legend(ax, series)
    return ax


def path(
    result: Fit | Selection, ax: Axes | None = None, *, betas: Iterable[float] | None = None
) -> Axes:
    """The model's coefficients along beta. A jump is where the fit lets go of some outliers.

    Parameters
    ----------
    result : Fit or Selection
        Of a selection, the chosen fit is drawn.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    betas : iterable of float, optional
        By default 51 values from 0 to 1, or to the fit's beta if that is larger.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax, result = _axes(ax), _best(result)
    linear, data, method = result._estimate.linear, result._estimate.data, result._estimate.method
    rule = FixedBeta(
        tuple(sorted(np.linspace(0, max(1, result.beta), 51) if betas is None else betas))
    )
    model = replace(linear.candidates, columns=linear.columns[None])
    if result._estimate.variance is not None:
        data = replace(data, scale_x=result._estimate.scale_columns[None])
    plan = make_plan(method, data, (rule,))
    along_beta = linear.to_user(fit_models(data, model, model.columns, plan, 1).coef[0])[0]
    series = []
    for name, coef in zip(result.names, along_beta.T, strict=True):
        series += ax.plot(rule.betas, coef, label=_text(name))
    series.append(ax.axvline(result.beta, color="0.5", linestyle=":", label=f"β = {result.beta:g}"))
    ax.set(xlabel="β", ylabel="coefficient")
    _legend(ax, series)
    return ax


def leverage(result: Fit | Selection, ax: Axes | None = None) -> Axes:
    """Standardised residuals against the distance of the predictors from those of the inliers.

    Bad leverage points are far to the right and outside the horizontal lines.

    Parameters
    ----------
    result : Fit or Selection
        Of a selection, the chosen fit is drawn.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    from scipy.special import chdtri

    ax, result = _axes(ax), _best(result)
    estimate = result._estimate
    design = np.clip(estimate.linear.design(estimate.data.x[0]), -1e100, 1e100) @ estimate.basis[1]
    distance = norms(design[:, int(estimate.data.schema.intercept) :])
    _scatter(ax, result, distance, estimate.pearson_residuals())
    for bound in (-3, 3):
        ax.axhline(bound, color="0.5", linestyle=":")
    ax.axvline(chdtri(max(design.shape[1] - 1, 1), 0.025) ** 0.5, color="0.5", linestyle=":")
    ax.set(xlabel="robust distance of the predictors", ylabel="standardised residual")
    ax.legend()
    return ax


def risks(study: Study, ax: Axes | None = None) -> Axes:
    """Each rule's mean and median PMSE, with bars of two Monte Carlo errors.

    Parameters
    ----------
    study : Study
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax, table = _axes(ax), study.summary()
    places = np.arange(len(study.rules))
    for shift, column, label in ((-0.12, "pmse", "mean"), (0.12, "median", "median")):
        errors = 2 * np.array(table[f"{column}_error"])
        ax.errorbar(table[column], places + shift, xerr=errors, fmt="o", capsize=3, label=label)
    ax.set_yticks(places, list(map(_text, study.rules)))
    ax.set(xlabel="PMSE", ylim=(len(places) - 0.5, -0.5))
    ax.legend()
    return ax


def choices(study: Study, ax: Axes | None = None, *, of: str = "model") -> Axes:
    """How often each rule made each choice, with bars of two Monte Carlo errors.

    Parameters
    ----------
    study : Study
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    of : {"model", "beta"}, default "model"
        The choice to count. The 16 commonest values are drawn.

    Returns
    -------
    matplotlib.axes.Axes
    """
    _limits.one_of(of, "of", "model", "beta")
    ax, table = _axes(ax), study.model_shares() if of == "model" else study.beta_shares()
    shares = {(row["rule"], row[of]): (row["share"], row["error"]) for row in table.records()}
    popular = sorted(shares, key=shares.__getitem__, reverse=True)
    keys = sorted(list(dict.fromkeys(key for _, key in popular))[: 2 * SHOWN_SERIES])
    width, series = 0.8 / len(study.rules), []
    for number, rule in enumerate(study.rules):
        heights, errors = (
            np.array([shares.get((rule, key), (0, 0)) for key in keys]).reshape(-1, 2).T
        )
        places = np.arange(len(keys)) - 0.4 + (number + 0.5) * width
        series.append(ax.bar(places, heights, width, yerr=2 * errors, label=_text(rule)))
    ax.set_xticks(range(len(keys)), list(map(_text, keys)), rotation=45 * (len(keys) > 6))
    ax.set(xlabel="β" if of == "beta" else "model", ylabel="share of replicates")
    _legend(ax, series)
    return ax


def check_format(file: Path) -> None:
    """Raise a ValueError unless matplotlib can write this kind of file.

    Parameters
    ----------
    file : pathlib.Path
    """
    _limits.one_of(
        file.suffix[1:].lower(), "the plot's suffix", *FigureCanvasBase.get_supported_filetypes()
    )


def save_study(study: Study, file: str | Path) -> None:
    """Write `risks` and `choices` side by side. It needs no display.

    Parameters
    ----------
    study : Study
    file : path
        Its suffix sets the format. An old file is replaced only once the new one is whole.
    """
    figure = Figure((11, 4), layout="constrained")
    risks(study, figure.add_subplot(1, 2, 1))
    choices(study, figure.add_subplot(1, 2, 2))
    with replacing(file) as stream:
        figure.savefig(stream, format=Path(file).suffix[1:] or None)
