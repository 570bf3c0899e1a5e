"""Prints the tables of docs/rules.md: every rule on the six scenarios, then DPD against gamma."""

import numpy as np

import robic
from robic import scenarios

REPLICATES = 20_000
SIX = ("shift", "clean", "heavy", "weak", "quintic", "leverage")
RULES = {
    "ICB()": robic.ICB(),
    "Expected": robic.ICB(penalty="expected"),
    "ConsistentICB()": robic.ConsistentICB(),
    "Averaged()": robic.Averaged(),
    "ConsistentICB(0.5)": robic.ConsistentICB(0.5),
}


def measure(name, test):
    """Each rule's share with the true degree, and 1000 times its excess risk with its error."""
    scenario = scenarios.NAMED[name](test=test)
    table = robic.simulate(scenario, scenario.models, RULES, replicates=REPLICATES).summary()
    risk = np.array(table["pmse"]) - scenario.noise**2
    return table["true_model"], 1000 * risk, 1000 * np.array(table["pmse_mcse"])


def geometric_mean(values):
    return np.exp(np.log(values).mean(0))


def compare_rules():
    hits, uniform, _ = np.stack([measure(name, "uniform") for name in SIX], 1)
    _, train, error = np.stack([measure(name, "train") for name in SIX], 1)
    print("| |", " | ".join(RULES), "|")
    for name, *cells in zip(SIX, hits, uniform, train, strict=True):
        texts = [f"{h:.2f} / {u:.2f} / {t:.1f}" for h, u, t in zip(*cells, strict=True)]
        print(f"| {name} |", " | ".join(texts), "|")
    print("true degree over shift, clean and leverage:", hits[[0, 1, 5]].mean(0).round(3))
    print("risk over ICB's, x as in training:", geometric_mean(train / train[:, :1]).round(3))
    relative = error / train
    print(
        f"that risk's relative error: median {np.median(relative):.0%}, most {relative.max():.0%}"
    )


def compare_divergences():
    result = robic.sweep(
        scenarios.shift(n=1000, outliers=scenarios.Shift(10)),
        robic.polynomials([3]),
        robic.AICR(0.5),
        over={"contamination": [0, 0.1, 0.2, 0.3, 0.4], "divergence": ["dpd", "gamma"]},
        replicates=2000,
    )
    table = result.summary()
    shown = ("contamination", "divergence", "scale", "scale_mcse", "pmse", "pmse_mcse")
    print(robic.Table({name: table[name] for name in shown}))
    dpd, gamma = (np.array(table.where(divergence=name)["pmse"]) for name in ("dpd", "gamma"))
    print(f"largest relative difference in PMSE: {np.abs(dpd / gamma - 1).max():.2%}")


if __name__ == "__main__":
    compare_rules()
    compare_divergences()
