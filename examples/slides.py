"""Redraws the pictures of Okuno and Shimodaira's slides: python examples/slides.py FILE."""

import sys

import numpy as np
from matplotlib.figure import Figure

import robic
import robic.plot

scenario = robic.scenarios.okuno_shimodaira()
# A draw that looks like the slides': IC_B finds the cubic in about half of all draws.
x, y = (array[0] for array in scenario.draw(np.random.default_rng(15), 1))
rules = {"GIC": robic.GIC(), "IC_B": robic.ICB()}
selections = robic.select(x, y, robic.polynomials(range(1, 6)), rules)

figure = Figure((10, 7), layout="constrained")
top, (left, right) = figure.subplots(2, 2)
for ax, (name, selection) in zip(top, selections.items(), strict=True):
    robic.plot.fit(selection, ax).set_title(f"{name} chooses degree {selection.model}")

cubic = robic.polynomials([3])
along_beta = robic.select(x, y, cubic, robic.ICB(betas=np.arange(0.2, 2, 0.05)))
robic.plot.criterion(along_beta, left).set_title("IC_B of the cubic against β")

grid = np.linspace(x.min(), x.max(), 200)
right.plot(x, y, "o", color="0.35", markersize=3.5)
for beta in (0, 0.05, 0.5, 1.9):
    right.plot(grid, robic.select(x, y, cubic, robic.AICR(beta)).predict(grid), label=f"β = {beta}")
right.set(title="The cubic at several β", xlabel="x", ylabel="y")
right.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=4, frameon=False)

figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "slides.png", dpi=90)
