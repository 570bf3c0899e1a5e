import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robic
from robic import Table

NAN, INF = float("nan"), float("inf")
HOSTILE = [
    r"\input{x} 5% a&b $x_1^2$ #1 ~ <a|b>", "[1] first", "*star", "a--b ''c'' !`", "two\nlines",
    "β ≤ 0.5, σ² Δ", '"café"', "^^5cend",
]  # fmt: skip


def cells(table, *args, **options):
    """Of the last column."""
    lines = table.to_latex(*args, **options).splitlines()
    body = lines[lines.index(r"\midrule") + 1 : lines.index(r"\bottomrule")]
    return [line.removesuffix(r" \\").split(" & ")[-1] for line in body]


@pytest.mark.parametrize(
    ("values", "errors", "expected"),
    [
        ([0.9473, 1.0], [0.0071, 0.0], ["0.947 (0.007)", "1.000 (0.000)"]),
        ([0.10403, 0.042312], [0.00041, 0.000023], ["0.10403 (0.00041)", "0.04231 (0.00002)"]),
        ([1234.56, 0.0423], [567.1, 0.0002], ["1235 (567)", "0.0423 (0.0002)"]),
        ([-0.1234, -0.0001], [0.0131, 0.02], ["$-$0.123 (0.013)", "0.000 (0.020)"]),
        ([0.5], [0.096], ["0.5 (0.1)"]),
        ([NAN, 0.123456, INF], [NAN, NAN, NAN], ["--", "0.123 (--)", r"$\infty$ (--)"]),
        ([0.3333333], [1e-17], ["0.333 (0.000)"]),
        ([1.234e-9], [3.1e-11], [r"$1.23 \times 10^{-9}$ ($3 \times 10^{-11}$)"]),
        ([-4.567e12], [2.2e11], [r"$-4.6 \times 10^{12}$ ($2 \times 10^{11}$)"]),
        ([0, 0.05, 0.1], None, ["0.00", "0.05", "0.10"]),
        ([50, -3, 10**9], None, ["50", "$-$3", "1000000000"]),
        ([439.7512, 439.7649, None], None, ["439.75", "439.76", "--"]),
        ([2.34567, 0.0123456], None, ["2.3457", "0.0123"]),
        ([0.5123456, 3.21e-30], None, ["0.512", r"$3.21 \times 10^{-30}$"]),
        ([True, "text", 0.25], None, ["True", "text", "0.25"]),
    ],
)
def test_a_figure_has_the_digits_that_its_error_earns(values, errors, expected):
    assert cells(Table(a=values) if errors is None else Table(a=values, a_mcse=errors)) == expected


def number(text):
    text = text.replace("$", "").replace(r" \times 10^{", "e").removesuffix("}")
    return float(text)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(st.floats(-1e30, 1e30), st.floats(1e-9, 1e3)), min_size=1, max_size=4))
def test_rounding_moves_a_figure_by_less_than_its_error(rows):
    values = [value for value, _ in rows]
    errors = [max(abs(value) * share, 1e-40) for value, share in rows]
    for cell, value, error in zip(
        cells(Table(a=values, a_mcse=errors)), values, errors, strict=True
    ):
        shown, shown_error = map(number, re.fullmatch(r"(.*) \((.*)\)", cell).groups())
        assert abs(shown - value) <= 0.55 * error and abs(shown_error - error) <= 0.34 * error


def test_columns_headings_digits_and_caption():
    table = Table(n=np.array([5]), rule=["a"], bias=np.float32([0.126]), bias_mcse=[0.04])
    text = table.to_latex({"bias": "Bias, %", "n": "n"}, digits=1, caption="A_b", label="tab:a_b")
    assert text.splitlines() == [
        r"\begin{table}", r"\centering", r"\caption{A\_b}\label{tab:a_b}", r"\smallskip",
        r"\begin{tabular}{rr}", r"\toprule", r"Bias, \% & n \\", r"\midrule", r"0.1 (0.0) & 5 \\",
        r"\bottomrule", r"\end{tabular}", r"\end{table}",
    ]  # fmt: skip
    assert cells(table, "bias", digits={"bias": 3}) == ["0.126 (0.040)"]
    assert cells(Table(orphan_mcse=[0.5])) == ["0.5"]
    assert len(cells(Table(a=range(500)))) == 500 and cells(Table(a=[])) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["b"]}, "no column 'b'"),
        ({"columns": []}, "at least one column"),
        ({"digits": {"b": 1}}, "digits names 'b'"),
        ({"digits": -1}, "digits must be"),
        ({"label": "a"}, "needs a caption"),
        ({"label": r"a}\input{b", "caption": ""}, "label may hold only"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        Table(a=[1.0]).to_latex(**options)


def test_text_stays_text():
    assert cells(Table(a=HOSTILE)) == [
        r"\textbackslash{}input\{x\} 5\% a\&b \$x\_1\textasciicircum{}2\$ \#1 \textasciitilde{} "
        r"\textless{}a\textbar{}b\textgreater{}",
        "{[}1] first", "{*}star", r"a-{}-b '{}'c'{}' !\textasciigrave{}",
        r"two\textbackslash{}nlines", r"$\beta$ $\leq$ 0.5, $\sigma$$^2$ $\Delta$",
        r"\texttt{\char34}café\texttt{\char34}", r"\textasciicircum{}\textasciicircum{}5cend",
    ]  # fmt: skip


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
def test_it_compiles(tmp_path):
    greek = "".join(map(chr, range(ord("α"), ord("ω") + 1)))
    fit = robic.fit("log_light ~ log_temperature", robic.datasets.stars())
    tables = [
        Table(
            {
                HOSTILE[1]: [
                    *HOSTILE,
                    greek,
                    "s⁻¹ β̂ ϵ xᵢ x̄₁₂ σ̃ⁿ µ ℓ∞ ﬁ ‰ °C",
                    "″ ⅓ ☉ ħ ≲ ⩽ ⇌ ℉\u2009\xa0✓",
                ]
            }
        ).to_latex(caption=HOSTILE[0], label="tab:a_1"),
        Table(a=[-1e-9, -INF, NAN, -1.5], a_mcse=[1e-10, INF, NAN, 0.2]).to_latex(),
        fit.table().to_latex(),
    ]
    (tmp_path / "a.tex").write_text(
        "\n".join([r"\documentclass{article}\usepackage{booktabs}\begin{document}", *tables])
        + r"\end{document}",
        "utf-8",
    )
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "a.tex"],
        cwd=tmp_path, capture_output=True, errors="replace",
    )  # fmt: skip
    assert run.returncode == 0, run.stdout


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s⁻¹", "s$^{-1}$"), ("β̂", r"$\hat{\beta}$"), ("ϵ", r"$\epsilon$"), ("xᵢ", "x$_i$"),
        ("x̄", r"$\bar{x}$"), ("café", "café"),
    ],
)  # fmt: skip
def test_what_statisticians_type_becomes_mathematics(text, expected):
    assert cells(Table({"name": [text]})) == [expected]
