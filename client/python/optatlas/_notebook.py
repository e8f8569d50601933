"""A report as a notebook shows it: plain elements, which take the notebook's own style."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .messages import Estimate, RankedMove, Report

_MOVES_SHOWN = 6


def report_html(report: Report) -> str:
    lines = [report.ceiling.reason, report.recommendation.reason]
    if report.forecast.points:
        end = report.forecast.points[-1]
        lines.append(f"Loss at step {end.step:,}: {_interval(end.loss, end.low, end.high)}.")
    lines += [event.text for event in report.events]
    items = "".join(f"<li>{escape(line)}</li>" for line in lines if line)
    html = f"<p><strong>{escape(report.summary)}</strong></p><ul>{items}</ul>"
    if report.moves:
        head = _row("th", "Move", "Gain (90% interval)", "Verdict")
        html += f"<table>{head}{''.join(map(_move_row, report.moves[:_MOVES_SHOWN]))}</table>"
    return html


def _move_row(move: RankedMove) -> str:
    return _row("td", move.move, _estimate(move.gain), "eligible" if move.eligible else move.reason)


def _row(tag: str, *cells: str) -> str:
    row = "".join(f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells)
    return f"<tr>{row}</tr>"


def _estimate(estimate: Estimate | None) -> str:
    if estimate is None or estimate.value is None:
        return ""
    return _interval(estimate.value, estimate.low, estimate.high)


def _interval(value: float, low: float | None, high: float | None) -> str:
    bounds = "" if low is None or high is None else f" ({low:.3g} to {high:.3g})"
    return f"{value:.3g}{bounds}"
