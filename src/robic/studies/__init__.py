"""Monte Carlo studies, and the `bootstrap`.

`runner` cuts a study into ranges of replicates, and `sweeps` runs one study per combination of
settings. A `job` takes each range through these steps:

    data/  ->  the engine's choices, and rivals/  ->  measures/  ->  records

The `records` of each range go to `checkpoints/`, which save them, and to `tallies/`, which sum
them. `results/` presents the sums.
"""

from robic.studies.measures.rule_result import RuleResult
from robic.studies.results.study import Study
from robic.studies.results.sweep import Sweep
from robic.studies.runner import load_study, simulate
from robic.studies.sweeps import load_sweep, sweep

__all__ = ["RuleResult", "Study", "Sweep", "load_study", "load_sweep", "simulate", "sweep"]
