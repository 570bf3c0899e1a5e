"""Small classic data sets with known outliers, as R's datasets, MASS and robustbase print them.

Each is a `Table`: a dict of columns, which `pandas.DataFrame` and `polars.DataFrame` accept.
"""

from importlib.resources import files

import numpy as np

from robic.results.tables import Table


def _load(name: str, *columns: str) -> Table:
    lines = (files(__name__) / f"{name}.csv").read_text().splitlines()
    values = np.loadtxt(lines, delimiter=",", skiprows=1, ndmin=2)
    return Table(zip(columns, values.T.copy(), strict=True))


def stars() -> Table:
    """47 stars of CYG OB1, four of them giants (Rousseeuw and Leroy 1987, p. 27)."""
    return _load("stars", "log_temperature", "log_light")


def phones() -> Table:
    """Calls from Belgium by year; 1964-69 count minutes (Rousseeuw and Leroy 1987, p. 26)."""
    return _load("phones", "year", "calls")


def hbk() -> Table:
    """Ten bad leverage points, then four good ones (Hawkins, Bradu and Kass 1984)."""
    return _load("hbk", "x1", "x2", "x3", "y")


def newcomb() -> Table:
    """Newcomb's 66 timings of light, from 1882 (Stigler 1977)."""
    return _load("newcomb", "time")


def carrots() -> Table:
    """Carrots damaged by insects, by dose and block (Phelps 1982; McCullagh and Nelder 1989)."""
    table = _load("carrots", "logdose", "second", "third", "trials", "damaged")
    block = (table.pop("second") + 2 * table.pop("third")).astype(int)
    return Table(block=np.array(["B1", "B2", "B3"])[block], **table)
