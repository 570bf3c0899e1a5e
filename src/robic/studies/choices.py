"""Records the engine's choices on a chunk of replicates, whatever the model."""

from functools import partial

import numpy as np

from robic._typing import Floats, Indices
from robic.data.candidates import Candidates
from robic.engine.choice import Choice
from robic.engine.model import Estimates, Model
from robic.engine.plan import Replicates
from robic.studies import model_indices
from robic.studies.data.holdout import Holdout
from robic.studies.measures.estimates import Coefficients
from robic.studies.outcomes import Fitted, Measuring, Outcomes
from robic.studies.records import family_code


def _means(found: Estimates, holdout: Holdout, which: Indices | None = None) -> Floats:
    """(R, m): the mean responses at the test rows."""
    offset = 0.0 if holdout.offset is None else holdout.offset
    return found.means(holdout.x, offset, 1.0 if holdout.trials is None else holdout.trials, which)


def _own_means(found: Estimates, replicate: int, holdout: Holdout) -> Floats:
    return _means(found, holdout, np.array([replicate]))[0]


def _model_indices(choice: Choice, out: Outcomes, which: Replicates, rule: int) -> Indices:
    if isinstance(choice.search, Candidates):
        return choice.model_index
    schema = choice.candidates.schema
    held = choice.candidates.columns[choice.winner] - schema.intercept
    if schema.width > model_indices.MASK_COLUMNS:
        out.keep_columns(which, rule, held)
    return np.where(choice.failed, -1, model_indices.search_indices(held, schema.width))


def _measured(choice: Choice, found: Estimates, measuring: Measuring) -> Coefficients:
    """An average of models has no standard errors."""
    (measures, layout, _), candidates = measuring, choice.candidates
    if measures.needed_level is None or found.is_average:
        own = Coefficients.of(found.coef)
    else:
        own = Coefficients.with_errors(found.errors(), measures.needed_level)
    held = candidates.held(choice.winner)
    own = own._replace(included=held & ~np.isnan(found.coef))
    if layout.linear:
        return layout.placed(own, slice(held.shape[1]))
    winners = Coefficients.unknown(*held.shape)  # the other models' parameters have no value
    winners.store(held, own.part(held))
    return layout.named(winners, candidates.names(candidates.all_columns))


def record_choice(
    model: Model,
    choice: Choice,
    holdout: Holdout | None,
    out: Outcomes,
    which: Replicates,
    rule: int,
) -> dict[tuple[int, int], Fitted]:
    """For the user's measures, if there are any, it returns the successes by row and rule."""
    found, records = model.estimates(choice), out.records
    records["scale"][which, rule], records["beta"][which, rule] = found.scale, choice.beta
    records["model_index"][which, rule] = _model_indices(choice, out, which, rule)
    records["status"][which, rule] = choice.status
    records["family"][which, rule] = family_code(
        choice.method.family.name, choice.asked.family.name
    )
    if holdout is not None:
        rows = holdout.replicates(which)
        risk = rows.risk(_means(found, rows))
        records["pmse"][which, rule] = np.where(choice.failed, np.nan, risk)
    if out.measuring is not None:
        out.estimates.store((which, rule), _measured(choice, found, out.measuring))
    if not out.has_own_measures:
        return {}
    positions, indices = np.arange(len(records))[which].tolist(), choice.model_index.tolist()
    labels = {index: choice.candidates.label(index) for index in set(indices) - {-1}}
    return {
        (row, rule): Fitted(
            partial(found.result, place),
            partial(_own_means, found, place),
            {"model": labels[index]},
        )
        for place, (row, index) in enumerate(zip(positions, indices, strict=True))
        if index >= 0
    }
