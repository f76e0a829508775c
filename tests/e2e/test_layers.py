"""Dependencies point down, as docs/architecture.md draws them."""

import re

import pytest

import harness

LAYERS = [
    ["shim", "cli"],
    ["calls", "frameworks"],
    ["kernels"],
    ["allocator", "blas", "timeline"],
    ["shadow", "cupti"],
    ["instrument"],
    ["stacks", "report"],
    ["base"],
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}


@pytest.mark.parametrize("part", DEPTH)
def test_a_part_includes_only_those_below_it(part):
    sources = [
        f for f in (harness.REPOSITORY / part).rglob("*") if f.suffix in {".h", ".cc", ".cu"}
    ]
    assert sources
    for source in sources:
        for used in set(re.findall(r'#include "(\w+)/', source.read_text())) & DEPTH.keys():
            assert used == part or DEPTH[used] > DEPTH[part], f"{source} includes {used}/"
