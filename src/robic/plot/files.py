"""The plot that the command `robic study` writes."""

from pathlib import Path

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from robic import _limits
from robic._files import replacing
from robic.plot.canvas import require
from robic.plot.studies import choices, risks
from robic.studies import Study


def check_format(file: str | Path) -> None:
    """Raise a ValueError unless matplotlib can write this kind of file.

    Parameters
    ----------
    file : path
    """
    suffix = Path(file).suffix[1:].lower()
    _limits.one_of(suffix, "the plot's suffix", *FigureCanvasBase.get_supported_filetypes())


def save_study(study: Study, file: str | Path) -> None:
    """Write `risks` and `choices` side by side. It needs no display.

    Parameters
    ----------
    study : Study
    file : path
        Its suffix sets the format. An old file is replaced only once the new one is whole.
    """
    require(study, "save_study", Study)
    figure = Figure((11, 4), layout="constrained")
    risks(study, figure.add_subplot(1, 2, 1))
    choices(study, figure.add_subplot(1, 2, 2))
    with replacing(file) as stream:
        figure.savefig(stream, format=Path(file).suffix[1:] or None)
