"""Draws a diagnosis."""

import textwrap
from pathlib import Path

from matplotlib.figure import Figure

from beds.diagnosis import Diagnosis

STRONG, FAINT = "#1f6f8b", "#b8c4cc"


def draw(found: Diagnosis, file: Path) -> None:
    """Write a picture of `found` to `file`, in the format that its suffix names. Raises `ValueError` for others."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    *left, gains = figure.subplots(1, 2 if found.shared_fraction else 1, squeeze=False)[0]
    if found.shared_fraction and found.error is not None and found.shared_error is not None:
        own = max(found.error**2 - found.shared_error**2, 0) ** 0.5
        names = ("shared error", "each candidate's own error", "spread of the predictions")
        bars = left[0].barh(names, (found.shared_error, own, found.spread), color=(STRONG, STRONG, FAINT))
        left[0].bar_label(bars, fmt="%.3g", padding=3)
        title = f"{found.shared_fraction.value:.0%} of the squared error is shared"
        left[0].set(title=title, xlabel="root mean square")
        left[0].margins(x=0.15)

    for each in found.corrections:
        reach = [[each.gain.value - each.gain.low], [each.gain.high - each.gain.value]]
        colour = STRONG if each is found.corrections[0] else FAINT
        gains.errorbar(each.gain.value, each.name, xerr=reach, fmt="o", color=colour, capsize=4, linewidth=2)
    gains.axvline(0, color="black", linewidth=0.8)
    gains.set(title="Re-ranking, on held-out episodes", xlabel=f"gain in {found.objective}, with its 95% interval")
    gains.margins(y=0.6)
    gains.locator_params("x", nbins=5)
    for axes in (*left, gains):
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(textwrap.fill(found.recommendation, 125), fontsize=9)
    figure.savefig(file, dpi=130, format=file.suffix[1:] or "png")
