"""Calls over time, as bars."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta

from governed.audit.report.markup import NONE, Markup

_VERDICTS = ("allow", "ask", "deny")
_BARS = 72
_MINUTES_A_BAR = (1, 5, 15, 60, 180, 360, 720, 1_440, 10_080)


def chart(by_minute: Counter[tuple[str, str]]) -> Markup:
    """By the first 16 characters of a time, and a verdict."""
    counts = []
    for (minute, verdict), count in by_minute.items():
        with suppress(ValueError):
            counts.append((datetime.fromisoformat(minute).replace(tzinfo=None), verdict, count))
    if not counts:
        return NONE
    first, last = min(counts)[0], max(counts)[0]
    least = (last - first) // timedelta(minutes=_BARS) + 1
    step = timedelta(minutes=next((each for each in _MINUTES_A_BAR if each >= least), least))
    bars: list[Counter[str]] = [Counter() for _ in range((last - first) // step + 1)]
    for time, verdict, count in counts:
        bars[(time - first) // step][verdict] += count
    most, shapes = max(bar.total() for bar in bars), []
    for index, bar in enumerate(bars):
        top, title = 100.0, f"{first + index * step:%Y-%m-%d %H:%M}"
        for verdict in filter(bar.get, _VERDICTS):
            top -= (height := 100 * bar[verdict] / most)
            shapes.append(
                f'<rect class="{verdict}" x="{index}.1" width=".8" y="{top:.2f}" height="{height:.2f}">'
                f"<title>{title}: {bar[verdict]:,} {verdict}</title></rect>"
            )
    legend = "".join(f'<i class="{verdict}">■ {verdict}</i>' for verdict in _VERDICTS)
    return Markup(
        f'<svg viewBox="0 0 {max(len(bars), 12)} 100" preserveAspectRatio="none" role="img" aria-label="Calls">'
        f'{"".join(shapes)}</svg><p class="axis"><span>{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC, in bars of'
        f" {step // timedelta(minutes=1):,} min; the tallest is {most:,} calls</span><span>{legend}</span></p>"
    )
