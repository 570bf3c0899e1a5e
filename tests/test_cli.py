import csv
import json

import pytest

import robic
from robic.cli import main

QUICK = ["study", "--replicates", "40"]


def test_the_table_stands_beside_the_slides(capsys):
    assert main(QUICK) == 0
    (row,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("IC_B")]
    assert row.count("+/-") == 3 and row.endswith("0.0464")


def test_outputs_hold_the_librarys_figures(tmp_path, capsys):
    options = [*QUICK, "--scenario", "heavy", "--n", "80", "--contamination", "0.2", "--seed", "3"]
    options += ["--rules", "Averaged", "--jobs", "1", "--checkpoint", str(tmp_path / "saved")]
    main([*options, "--format", "json"])
    main([*options, "--output", str(tmp_path / "table.csv"), "--plot", str(tmp_path / "plot.png")])
    scenario = robic.scenarios.heavy(n=80, contamination=0.2)
    study = robic.simulate(scenario, scenario.models, robic.Averaged(), replicates=40, rng=3)
    (from_json,) = json.loads(capsys.readouterr().out)
    (from_csv,) = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    assert from_json["pmse"] == float(from_csv["pmse"]) == study.summary()["pmse"][0]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_family_brings_its_scenario(capsys):
    main([*QUICK, "--family", "poisson", "--divergence", "gamma", "--rules", "IC_B"])
    assert capsys.readouterr().out.startswith("counts: 40 replicates")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--n 0", "n must be"), ("--contamination 2", "contamination"), ("--seed -1", "at least 0"),
        ("--scenario nope", "nope"), ("--rules IC_C", "IC_C"), ("--replicates many", "many"),
        ("--output missing/table.csv", "existing directory"), ("--plot x.doc", "suffix"),
        ("--output same --checkpoint same", "different files"),
    ],
)  # fmt: skip
def test_errors_are_one_line(arguments, cause, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*QUICK, *arguments.split()])
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
