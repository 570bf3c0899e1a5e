import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import robic
from robic.results.tables import Table

DAYS = pd.date_range("2020-01-31", periods=20)


@pytest.mark.parametrize(
    ("index", "first"),
    [
        (DAYS, "2020-01-31T00:00:00"),
        (DAYS.tz_localize("UTC"), "2020-01-31T00:00:00+00:00"),
        (DAYS.date, "2020-01-31"),
        (DAYS.to_period("D"), "2020-01-31"),
        (DAYS - DAYS[0], "0 days 00:00:00"),
        ([pd.NaT, *DAYS[1:]], None),
        (pd.MultiIndex.from_arrays([DAYS, range(20)]), ["2020-01-31T00:00:00", 0]),
        (pd.interval_range(0, 20), "(0, 1]"),
        (list(map(Decimal, range(20))), "0"),
    ],
)
def test_any_row_label_becomes_json(index, first):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), index, ["x", "y"])
    assert json.loads(robic.fit(frame, "y", beta=0.3).rows().to_json())[0]["row"] == first


def test_numpy_scalars_become_json():
    table = Table(value=[np.int64(1), np.float32("inf"), np.True_, np.datetime64("2020-01-31")])
    assert [row["value"] for row in json.loads(table.to_json())] == [1, None, True, "2020-01-31"]
