"""What the GPU tests share: the device, the built programs, and the scenarios in their source."""

import ctypes
import functools
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

import harness

HERE = Path(__file__).resolve().parent
PAGEABLE_MEMORY_ACCESS = 88  # CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS


@functools.cache
def driver():
    """The real driver, or None where there is no GPU."""
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    return library if library.cuInit(0) == 0 else None


def device_attribute(attribute):
    value = ctypes.c_int()
    assert driver().cuDeviceGetAttribute(ctypes.byref(value), attribute, 0) == 0
    return value.value


def program(name):
    path = harness.BUILD / "programs" / name
    if not path.exists():
        pytest.fail(f"{name} was not built: configure with -DCUDAGUARD_GPU_PROGRAMS=ON")
    return path


def lines_in(stack, source):
    """The lines of `source` among frames or kernel records."""
    return {f.get("line") for f in stack if Path(f.get("file") or "").name == source.name}


@dataclass(frozen=True)
class Scenario:
    """One entry of a file in scenarios/, whose scenario.h explains them."""

    name: str
    macro: str
    source: Path
    kinds: tuple
    options: str
    alone: bool
    lines: tuple  # (number, text)

    def marked(self, mark):
        return {number for number, text in self.lines if text.endswith(f"// {mark}")}

    def command(self, *arguments, build=None):
        """The arguments are further scenarios of the same file, then "fixed" or nothing."""
        variant = f".{build}" if build else ""
        return [program(f"scenarios_{self.source.stem}{variant}"), self.name, *arguments]

    def run(self, *arguments, build=None, options=""):
        options = ":".join(filter(None, [self.options, options]))
        return harness.run(self.command(*arguments, build=build), options, timeout=60)


def _scenarios_in(source):
    text = source.read_text()
    lines = tuple(enumerate(text.splitlines(), 1))
    start = 0
    pattern = r"^(BUGGY|CORRECT|SCENARIO)\((\w+)([^{]*)\) \{(?:[^\n]*\}$|.*?^\}$)"
    for match in re.finditer(pattern, text, re.MULTILINE | re.DOTALL):
        macro, name, strings = match[1], match[2], re.findall(r'"(.*?)"', match[3])
        kinds = tuple(strings.pop(0).split("|")) if macro == "BUGGY" else ()
        end = text.count("\n", 0, match.end()) + 1
        alone = macro == "SCENARIO" or bool(strings) or "ALONE" in match[3]
        yield Scenario(name, macro, source, kinds, "".join(strings), alone, lines[start:end])
        start = end


SCENARIOS = {
    scenario.name: scenario
    for source in sorted((HERE / "scenarios").glob("*.c[uc]"))
    for scenario in _scenarios_in(source)
}
