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
    pairs = zip(row[NATIVE], row.get(tool, ()))
    return [run.value / native.value for native, run in pairs if native.value > 0]


def spread(values: Sequence[float]) -> str:
    if not values:
        return "-"
    extremes = f" ({min(values):.2f} to {max(values):.2f})" if len(values) > 1 else ""
    return f"{median(values):.2f}x{extremes}"


def format_suite(suite: str, rows: Mapping[str, ByTool], with_mean: bool) -> str:
    lines = [[suite, NATIVE, CUDAGUARD, "difference", SANITIZER], ["---"] * 5]
    for name, row in rows.items():
        unit = row[NATIVE][0].unit
        native, guarded = (median(m.value for m in row[tool]) for tool in (NATIVE, CUDAGUARD))
        ours, theirs = (spread(ratios(row, tool)) for tool in (CUDAGUARD, SANITIZER))
        lines.append(
            [name, quantity(native, unit), ours, quantity(guarded - native, unit, "+"), theirs]
        )
    if with_mean:
        timed = [row for row in rows.values() if row[NATIVE][0].unit == "s"]
        ours, theirs = (
            spread([geometric_mean(run) for run in zip(*(ratios(row, tool) for row in timed))])
            for tool in (CUDAGUARD, SANITIZER)
        )
        lines.append(["geometric mean", "", ours, "", theirs])
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)
