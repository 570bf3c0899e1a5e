"""Monte Carlo studies.

`runner` cuts a study into ranges of replicates, and `sweeps` runs one study per combination of
settings. A `job` takes each range through these steps:

    data/  ->  fitters/ and rivals/  ->  measures/  ->  records

The `records` of each range go to `checkpoints/`, which save them, and to `tallies/`, which sum
them. `results/` presents the sums.
"""

from robic.simulation.measures.rule_result import RuleResult
from robic.simulation.results.study import Study
from robic.simulation.results.sweep import Sweep
from robic.simulation.runner import load_study, simulate
from robic.simulation.sweeps import load_sweep, sweep

__all__ = ["RuleResult", "Study", "Sweep", "load_study", "load_sweep", "simulate", "sweep"]
