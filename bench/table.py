"""One suite's measurements as a Markdown table of ratios to native."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean, median

NATIVE, CUDAGUARD, SANITIZER = "native", "cudaguard", "compute-sanitizer"
UNITS = {
    "s": ((1.0, "s"), (1e-3, "ms"), (1e-6, "us")),
    "bytes": ((2.0**30, "GiB"), (2.0**20, "MiB"), (2.0**10, "KiB"), (1.0, "B")),
}


@dataclass
class Measurement:
    name: str
    value: float
    unit: str
    result: str


ByTool = Mapping[str, Sequence[Measurement]]


def quantity(value: float, unit: str, sign: str = "") -> str:
    scales = UNITS.get(unit, ((1.0, unit),))
    scale, name = next((s for s in scales if abs(value) >= s[0]), scales[-1])
    return f"{value / scale:{sign}.4g} {name}"


def ratios(row: ByTool, tool: str) -> list[float]:
    """Each run of `tool` against the native run just before it."""
    pairs = zip(row.get(NATIVE, ()), row.get(tool, ()))
    return [run.value / native.value for native, run in pairs if native.value > 0]


def spread(values: Sequence[float]) -> str:
    if not values:
        return "-"
    extremes = f" ({min(values):.2f} to {max(values):.2f})" if len(values) > 1 else ""
    return f"{median(values):.2f}x{extremes}"


def unit_of(row: ByTool) -> str:
    return next(run.unit for runs in row.values() for run in runs)


def missing(tool: str, overdue: Mapping[str, float]) -> str:
    return f"over {overdue[tool]:g} s" if tool in overdue else "-"


def format_row(row: ByTool, others: Sequence[str], overdue: Mapping[str, float]) -> list[str]:
    unit = unit_of(row)
    medians = {tool: median(run.value for run in runs) for tool, runs in row.items() if runs}

    def cell(tool: str) -> str:
        if tool not in medians:
            return missing(tool, overdue)
        if tool == NATIVE or NATIVE not in medians:
            return quantity(medians[tool], unit)
        return spread(ratios(row, tool))

    difference = "-"
    if NATIVE in medians and CUDAGUARD in medians:
        difference = quantity(medians[CUDAGUARD] - medians[NATIVE], unit, "+")
    return [cell(NATIVE), cell(CUDAGUARD), difference, *map(cell, others)]


def format_mean(timed: Sequence[ByTool], tool: str, overdue: Mapping[str, float]) -> str:
    """Over all of the rows or none: a mean of some would not compare with the next column's."""
    if not all(row.get(tool) for row in timed):
        return missing(tool, overdue)
    return spread([geometric_mean(run) for run in zip(*(ratios(row, tool) for row in timed))])


def format_suite(
    suite: str, rows: Mapping[str, ByTool], overdue: Mapping[str, float], with_mean: bool
) -> str:
    """`overdue` has the limit, in seconds, of each tool whose run was cut short."""
    tools = dict.fromkeys([*(tool for row in rows.values() for tool in row), *overdue])
    others = [*(tool for tool in tools if tool not in (NATIVE, CUDAGUARD, SANITIZER)), SANITIZER]
    heading = [suite, NATIVE, CUDAGUARD, "difference", *others]
    lines = [heading, ["---"] * len(heading)]
    lines += [[name, *format_row(row, others, overdue)] for name, row in rows.items()]
    if with_mean:
        timed = [row for row in rows.values() if unit_of(row) == "s"]
        ours, *rest = (format_mean(timed, tool, overdue) for tool in (CUDAGUARD, *others))
        lines.append(["geometric mean", "", ours, "", *rest])
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)
