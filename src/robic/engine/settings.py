"""The statistical settings of the rule behind every default. docs/defaults.md explains the rule."""

from typing import NamedTuple


class RuleSettings(NamedTuple):
    """The kernels read these by name. Sizes are in sigmas, and costs in log-likelihood."""

    # The laws of an account
    stray_scale: float = 10.0  # of the Cauchy law; a lone row in 100 is then a stray from 4 sigma
    least_group: float = 2.5  # rows; two may agree by chance
    least_width: float = 0.4  # of a group in the data's units, or it would close in on a few rows
    overlap: float = 0.2  # the share of a group that may be in doubt; with more it is a tail
    tail_degrees: float = 4.0  # of a covariance's wider law: long tails, with a finite variance

    # What a less plain account must win by. A likelihood gains 3.5 by chance about once in 100.
    group_cost: float = 3.5
    overlap_cost: float = 1.75  # per row in doubt; two normal laws gain under 1 on a uniform one
    wide_cost: float = 3.0  # a wider law is commoner than a group
    remote_cost: float = 1.5  # of excluding remote binary rows, which the others gain by anyway

    # Rows that are treated apart
    start_cut: float = 1.7  # a start keeps rows so near its robust fit, whose sigma may be inflated
    group_cut: float = 2.0  # the rows past it seed a group; nearer ones would be mostly good
    remote_score: float = 2.58  # one normal row of predictors in 200 is remote
    tied_share: float = 0.2  # a continuous law could close in on a value that holds more
    code_cut: float = 4.0  # ties farther off are a fill value, and nearer ones are data

    # The fit to the rows that are kept
    mild_beta: float = 0.15  # 97% efficient, and it softens the verdict on a borderline row
    narrowing: float = 0.75  # a sigma that falls further below that of least squares fits a core
    weight_spread: float = 0.06  # of a density's weights; a normal law has 0.008, and a pole more
    core: float = 2.5  # the good rows' mean squared residual, past which a winner fits only a core


SETTINGS = RuleSettings()
