"""Monte Carlo studies.

`runner` cuts a study into ranges of replicates. For each, a `job` draws data from a `source`,
applies the rules (users' own through `rivals`), and scores them on the `holdout`. The `records`
go to a `tally`, which a `study` presents, and through `resume` to a `checkpoint`.
"""

from robic.simulation.runner import load_study, simulate
from robic.simulation.study import Study
from robic.simulation.sweeps import Sweep, sweep

__all__ = ["Study", "Sweep", "load_study", "simulate", "sweep"]
