"""Monte Carlo studies."""

from robic.simulation.runner import load_study, simulate
from robic.simulation.study import Study
from robic.simulation.sweeps import Sweep, sweep

__all__ = ["Study", "Sweep", "load_study", "simulate", "sweep"]
