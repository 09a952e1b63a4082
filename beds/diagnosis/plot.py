"""A diagnosis as a picture."""

import textwrap
from pathlib import Path

from matplotlib.figure import Figure

from beds.diagnosis import Diagnosis

STRONG, FAINT = "#1f6f8b", "#b8c4cc"


def draw(found: Diagnosis, file: Path) -> None:
    """The file's suffix gives its format."""
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    sizes, gains = figure.subplots(1, 2)
    own = max(found.error**2 - found.shared_error**2, 0) ** 0.5
    names = ("shared error", "each candidate's own error", "spread of the predictions")
    bars = sizes.barh(names, (found.shared_error, own, found.spread), color=(STRONG, STRONG, FAINT))
    sizes.bar_label(bars, fmt="%.3g", padding=3)
    sizes.set(title=f"{found.shared_fraction.value:.0%} of the squared error is shared", xlabel="root mean square")
    sizes.margins(x=0.15)

    for name, gain, colour in (("gain", found.gain, STRONG), ("direct gain", found.direct_gain, FAINT)):
        gains.errorbar(gain.value, name, xerr=gain.high - gain.value, fmt="o", color=colour, capsize=4, linewidth=2)
    gains.axvline(0, color="black", linewidth=0.8)
    gains.set(title="Re-ranking, on held-out episodes", xlabel=f"gain in {found.objective}, with its 95% interval")
    gains.margins(y=0.6)
    gains.locator_params("x", nbins=5)
    for axes in (sizes, gains):
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(textwrap.fill(found.recommendation, 125), fontsize=9)
    figure.savefig(file, dpi=130, format=file.suffix[1:] or "png")
