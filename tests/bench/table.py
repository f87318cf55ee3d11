# SPDX-License-Identifier: Apache-2.0
"""Rows as Markdown."""

import statistics
from collections.abc import Sequence

from .harness import GIB, KIB, MIB, Case, Row, Target, Unit

HEADER = """\
| Case | What | vmm | Baseline | Its figure | Ratio | Target | Result |
|---|---|---|---|---|---|---|---|"""

# From the largest down
SCALES: dict[Unit, list[tuple[float, str]]] = {
    "s": [(1, " s"), (1e-3, " ms"), (1e-6, " µs"), (1e-9, " ns")],
    "B": [(GIB, " GiB"), (MIB, " MiB"), (KIB, " KiB"), (1, " B")],
    "B/s": [(GIB, " GiB/s"), (MIB, " MiB/s"), (KIB, " KiB/s")],
    "/s": [(1e6, "M/s"), (1e3, "k/s"), (1, "/s")],
    "%": [(1, "%")],
    "": [(1, "")],
}


def number(value: float) -> str:
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.3g}" if abs(value) >= 1e-3 or not value else f"{value:.6f}".rstrip("0")


def quantity(value: float, unit: Unit) -> str:
    size, name = next((scale for scale in SCALES[unit] if value >= scale[0]), SCALES[unit][-1])
    return number(value / size) + name


def figure(samples: Sequence[float], unit: Unit) -> str:
    """The median, and half the distance between the quartiles."""
    if not samples:
        return ""
    median = statistics.median(samples)
    if len(samples) < 2 or not median:
        return quantity(median, unit)
    low, _, high = statistics.quantiles(samples, n=4, method="inclusive")
    return f"{quantity(median, unit)} ±{(high - low) / 2 / abs(median):.0%}"


def bounds(target: Target, unit: Unit) -> str:
    return ", ".join(f"{sign} {number(bound) + 'x' if target.of_ratio else quantity(bound, unit)}"
                     for sign, bound in (("≥", target.least), ("≤", target.most))
                     if bound is not None)


def cells(case: Case, *rest: str) -> str:
    return "| " + " | ".join([f"`{case.name}`" + ", emulated" * case.emulated, *rest]) + " |"


def line(case: Case, row: Row) -> str:
    ours = statistics.median(row.ours)
    theirs = statistics.median(row.theirs) if row.theirs else 0
    ratio = ours / theirs if theirs else None
    goal = result = ""
    if row.target:
        value = ratio if row.target.of_ratio else ours
        goal = bounds(row.target, row.unit)
        result = "met" if value is not None and row.target.is_met(value) else "**missed**"
    return cells(case, row.what, figure(row.ours, row.unit), row.baseline,
                 figure(row.theirs, row.unit), "" if ratio is None else number(ratio) + "x",
                 goal, result)


def absent(case: Case, why: str) -> str:
    return cells(case, case.summary.rstrip("."), "", "", "", "", "", why)
