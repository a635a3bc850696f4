"""The progress chart alone, as an SVG that needs no script and follows the reader's light or dark theme."""

import math

from ratchet.report.progress import HEIGHT, NAMES, WIDTH, ProgressChart
from ratchet.report.render import render


def svg(chart: ProgressChart) -> str:
    count = max(len(chart.points), 1)
    return render(
        "progress.svg",
        chart=chart,
        names=NAMES,
        width=WIDTH,
        height=HEIGHT,
        x=lambda at: round(WIDTH * (at + 0.5) / count, 1),
        y=lambda score: round(HEIGHT * (chart.high - score) / (chart.high - chart.low), 1),
        x_ticks=[tick for tick in _ticks(0, count - 1) if tick == int(tick)],
        y_ticks=_ticks(chart.low, chart.high),
        radius=3 if count < 500 else 1.5,
    )


def _ticks(low: float, high: float) -> list[float]:
    """Up to eight round values between the two."""
    power = 10.0 ** math.floor(math.log10((high - low) / 7 or 1))
    step = next(power * size for size in (1, 2, 5, 10) if (high - low) / (power * size) <= 7.001)
    return [step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
